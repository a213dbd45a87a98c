import re
from pathlib import Path


def test_the_example_on_the_page_holds():
    page = (Path(__file__).parents[2] / "docs" / "adaptive.md").read_text()
    (example,) = re.findall(r"```python\n(.*?)```", page, re.S)
    assert "assert" in example
    exec(example, {})
