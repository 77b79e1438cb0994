"""Font fallback."""

import pytest

from arena.rendering.text import _has_glyph, _list_system_fonts, get_font_path, render_text
from tests.rendering.helpers import to_bytes


@pytest.mark.parametrize(("first", "second"), ["ЖЯ", "戦車", "دب"])
def test_non_latin_characters_have_distinct_glyphs_and_wrap(first, second):
    if not any(_has_glyph(path, first) for path in [get_font_path(), *_list_system_fonts(False)]):
        pytest.skip("no installed font covers this script")
    assert to_bytes(render_text(f"tank {first}", 14)) != to_bytes(render_text(f"tank {second}", 14))
    assert render_text(f"tank {first * 30}", 14, wrap=100).width <= 100


def test_control_and_private_use_characters_render_without_error():
    assert render_text("\U0010fffd\u200b戦\u0301\n\n🙂 \u202e", 14).width
