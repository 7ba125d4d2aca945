from decimal import Decimal

import workbench as wb
from gateway.model import jsontext
from gateway.model.codec import from_data, to_data


def test_awkward_values_survive_the_trip_to_a_notebook(tmp_path):
    arguments = {"exact": Decimal("0.10000000000000000001"), "large": 2**70, "half": "\ud800", "text": "1.5"}
    reply = {"level": "red", "reason": "No."}
    evaluation = wb.Project.create(tmp_path).run(wb.call("pay", arguments), reply=reply).evaluation
    arrived = from_data(jsontext.loads(jsontext.encode(to_data(evaluation))))
    assert arrived == evaluation and arrived.request.arguments == arguments
