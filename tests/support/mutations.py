"""Generates corrupted variants of valid files, with typical typing and editor errors."""

from hypothesis import strategies as st

_WORDS = st.sampled_from(
    [
        *(
            "",
            "~",
            "[]",
            "{}",
            "[[]]",
            "{a: b}",
            "true",
            "0",
            "-1",
            "1e99",
            "1e-99",
            ".nan",
            "100",
            "0.5",
            "*x",
            "&x",
        ),
        *(
            "9" * 40,
            "1y",
            "0s",
            "99999999d",
            "é",
            "\ufeff",
            "\0",
            "\t",
            "---",
            "'",
            '"',
            "{{",
            "(",
            "#",
            "$node",
        ),
        *(
            "vector(1)",
            "1",
            "x[5m]",
            "sum(x) by (",
            "x offset 1e99s",
            "../..",
            "'{a=~\"(\"}'",
            "on_node(",
            "-x",
        ),
    ]
)


@st.composite
def generate_mutations(draw, samples):
    lines = draw(st.sampled_from(samples)).splitlines()
    for _ in range(draw(st.integers(1, 3))):
        index = draw(st.integers(0, len(lines) - 1))
        line = lines[index]
        offset = draw(st.integers(0, len(line)))
        key, colon, _ = line.partition(":")
        lines[index] = draw(
            st.sampled_from(
                [
                    "",
                    f"{key}{colon} {draw(_WORDS)}",
                    f"{key}{colon} {draw(_WORDS)}",
                    line[:offset] + draw(_WORDS) + line[offset + 1 :],
                    line[2:],
                    draw(st.sampled_from(lines)),
                ]
            )
        )
    return "\n".join(lines) + "\n"
