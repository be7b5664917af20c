"""Write the table of every study key into docs/keys.md, from the settings' own docstrings."""

import ast
import inspect
import json
from itertools import pairwise
from pathlib import Path
from typing import get_origin

from pydantic import BaseModel

from acnn_ray.study import Study, models_in

PAGE = Path(__file__).parents[1] / "docs/keys.md"
HEAD = """# Every key of a study

A key's name ends in its unit. These are the defaults of a study that extends no preset;
`acnn-ray config PRESET` prints a preset's values. `scripts/write_keys.py` writes this page.
"""


def meanings(model: type[BaseModel]) -> dict[str, str]:
    """Pydantic could read them, at a tenth of a second on every start."""
    own = [base for base in reversed(model.__mro__) if base.__module__.startswith("acnn_ray")]
    bodies = (ast.parse(inspect.getsource(base)).body[0].body for base in own)
    return {
        field.target.id: text.value.value
        for body in bodies
        for field, text in pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def rows(model: type[BaseModel], prefix: str, defaults: dict):
    meant = meanings(model)
    for name, field in model.model_fields.items():
        nested, key = models_in(field.annotation), prefix + name
        value = defaults.get(name, field.get_default(call_default_factory=True))
        marker = {dict: ".NAME.", tuple: ".N."}.get(get_origin(field.annotation), ".")
        is_section = nested and marker == "." and isinstance(value, dict | BaseModel)
        if not is_section:
            shown = "required" if field.is_required() else f"`{json.dumps(value, default=str)}`"
            shown = shown if len(shown) < 50 else "see `acnn-ray config`"
            yield f"| `{key}` | {shown} | {' '.join(meant.get(name, '').split())} |"
        for inner in nested:
            own = value.model_dump(mode="json") if isinstance(value, BaseModel) else value
            yield from rows(inner, key + marker, own if is_section else {})


def page() -> str:
    sections = {"General": []}
    defaults = Study().model_dump(mode="json")
    for row in rows(Study, "", defaults | {"detector": {}}):
        top = row.split("`")[1].partition(".")[0]
        if top == "detector" and row.startswith("| `detector.kind`"):
            kind = json.loads(row.split("`")[3])
        title = f"detector, kind {kind}" if top == "detector" else top
        sections.setdefault("General" if top in ("name", "seed") else title, []).append(row)
    header = "| Key | Default | Meaning |\n|---|---|---|"
    tables = (f"\n## {t}\n\n{header}\n" + "\n".join(own) + "\n" for t, own in sections.items())
    return HEAD + "".join(tables)


if __name__ == "__main__":
    PAGE.write_text(page())
