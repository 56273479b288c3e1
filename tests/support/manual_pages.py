"""The Markdown pages of the manual, and their code blocks."""

import re
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[2]
MANUAL_PAGES = [*sorted(REPOSITORY_ROOT.glob("*.md")), *sorted(REPOSITORY_ROOT.glob("docs/*.md"))]


def extract_code_blocks(page, language):
    """Return the text of each fenced `language` block. `page` may be relative to the repository."""
    return re.findall(rf"```{language}\n(.*?)```", (REPOSITORY_ROOT / page).read_text(), re.DOTALL)
