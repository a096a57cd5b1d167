"""Which rows count: those that a source's `where` matches, and whose status is not invalid."""

import polars as pl

from featurestore.sources.files.cells import distinct

# Statuses under which a number is only a placeholder, in lower case and without accents.
# An estimate is a value.
_INVALID = (
    r"\b(invalid[aeo]?|not (valid|available|read)|missing|bad|error|fault|faulty|failed|null|void"
    r"|unavailable|rejected|offline|no (data|value|read|reading|consumption)|nodata"
    r"|ungueltig|ungultig|fehlend|fehlt|fehler|gestort|kein wert|unbrauchbar"
    r"|manquante?|absente?|non valid[aeo]|pas de (donnees|consommation)|mancante|no valid[ao]|sin datos"
    r"|ongeldig|ontbreekt|geen (gegevens|verbruik|data)|ogiltig|saknas|mangler|puuttuva|brak)\b"
)
_NEGATED = r"\b(no|not|without|kein|sans) (error|fault|missing|fehler)"
EXPORT = r"export|inje[ck]|feed ?in|einspeis|teruglever|\bsolar\b"  # Energy that a meter sends out.


def says_invalid(statuses: pl.Series) -> pl.Series:
    texts, positions = distinct(statuses)
    words = texts.str.normalize("NFKD").str.replace_all(r"\p{M}", "").str.to_lowercase()
    words = words.str.replace_all(r"[\W_]+", " ")
    is_invalid = words.str.contains(_INVALID) & ~words.str.contains(_NEGATED)
    return is_invalid.gather(positions).fill_null(False)


def matches(cells: pl.Series, patterns: list[str]) -> pl.Series:
    """Whether each cell is one of the patterns, in any case. A `*` stands for any text."""
    texts, positions = distinct(cells)
    escaped = pl.Series(patterns).str.strip_chars().str.escape_regex()
    either = "|".join(escaped.str.replace_all(r"\*", ".*", literal=True))
    fits = texts.str.strip_chars().str.contains(f"(?is)^({either})$")
    return fits.gather(positions).fill_null("" in patterns)
