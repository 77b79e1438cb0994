"""The `settings` command: the resolved settings as commented TOML."""

from arena.cli.options import DEFAULT_OPTIONS, CommonOptions


def settings(*, options: CommonOptions = DEFAULT_OPTIONS) -> None:
    """Print every setting and its value as a TOML file that can be edited and passed to --config."""
    import json
    from itertools import groupby

    from arena.cli import output
    from arena.settings.model import list_settings

    values = options.resolve_settings().model_dump()
    lines = []
    for group, entries in groupby(list_settings(), lambda entry: entry.group):
        lines.append(f"\n# ---- {group}")
        for entry in entries:
            lines.append(f"# {entry.description} ({entry.allowed_text})")
            lines += [f"# Needs {dependency}." for dependency in entry.dependencies]
            lines.append(f"{entry.key} = {json.dumps(values[entry.key])}")
    lines.append(
        "\n# ---- Niches of selection=league. Add a table to define one, or remove one with NAME = false.\n[styles]"
    )
    for name, style in values["styles"].items():
        bounds = [
            (metric, ", ".join(f"{side} = {value:g}" for side, value in bound.items()))
            for metric, bound in (style or {}).items()
        ]
        table = "{ " + ", ".join(f"{metric} = {{ {text} }}" for metric, text in bounds) + " }"
        lines.append(f"{json.dumps(name, ensure_ascii=False)} = {'false' if style is False else table}")
    lines.append("\n# ---- Interactive evolution: the preference weight of each trait. (-10 to 10)\n[wishes]")
    lines += [f"{trait} = {weight:g}" for trait, weight in values["wishes"].items()]
    output.print_result(options.json, values, "\n".join(lines).strip())
