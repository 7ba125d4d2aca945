import json

from tests.support.suites import case

KEY = "ghp_" + "a1B2c3" * 6


def test_a_secret_in_a_tag_is_in_no_display_or_file(project, tmp_path):
    project.cases.add([case("wrong", "allow", tags=["sql", KEY])])
    results = project.test(engines="record")
    files = (results.report(tmp_path / "r.html"), results.to_csv(tmp_path / "r.csv"))
    shown = [each._repr_html_() for each in (results, results.mistakes, project.cases)]
    assert "sql" in results.by_tag and len(results.by_tag) == 2
    assert not any(
        KEY in text for text in (*shown, json.dumps(results.to_data()), *(it.read_text() for it in files))
    )
