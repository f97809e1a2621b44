from flint_cli.output.html import render_page


def test_control_characters_never_reach_a_page(monkeypatch):
    from jinja2 import DictLoader

    monkeypatch.setattr("flint_cli.output.html.PackageLoader", lambda _: DictLoader({"page": "<p>\n{{ name }}</p>"}))
    page = render_page("page", name="<b>猫\x00\x1b[31m\x85\u202e\udce9")
    assert page == "<p>\n&lt;b&gt;猫\\x00\\x1b[31m\\x85\\u202e\\udce9</p>"
