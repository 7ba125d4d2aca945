from decimal import Decimal

import msgspec

import workbench as wb
from gateway.model import jsontext
from gateway.model.trace import Evaluation


def test_awkward_values_survive_the_trip_to_a_notebook(tmp_path):
    arguments = {"exact": Decimal("0.10000000000000000001"), "large": 2**70, "half": "\ud800", "text": "1.5"}
    reply = {"level": "red", "reason": "No."}
    evaluation = wb.Project.create(tmp_path).run(wb.call("pay", arguments), reply=reply).evaluation
    arrived = msgspec.convert(jsontext.loads(jsontext.encode(evaluation.to_data())), Evaluation)
    assert arrived == evaluation and arrived.request.arguments == arguments
