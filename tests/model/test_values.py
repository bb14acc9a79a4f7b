import json
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st
from msgspec import Raw

from archond.model import values

texts = st.text(st.sampled_from('ab"\\\n\0é€😀'), max_size=60)


@given(value=texts | st.lists(texts), escaped=st.booleans(), size=st.integers(12, 20))
def test_the_pieces_of_a_value_make_up_its_text(value, escaped, size):
    raw = Raw(f" {json.dumps(value, ensure_ascii=escaped)}\n".encode())
    with patch.object(values, "_PIECE_BYTES", size):
        assert "".join(values.text_in_pieces(raw)) == values.as_text(raw)
