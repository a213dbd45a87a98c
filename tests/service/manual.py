"""The examples in the manual's pages."""

import re
import tomllib

from tests.broker.service import ROOT


def blocks(page, language, heading=None):
    """The fenced blocks of a page, or of the part from one heading on."""
    text = (ROOT / "docs" / page).read_text("utf-8")
    text = text[text.index(f"# {heading}") :] if heading else text
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def example(page, heading):
    """The first settings under a heading."""
    return tomllib.loads(blocks(page, "toml", heading)[0])
