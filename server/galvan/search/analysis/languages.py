"""The languages that a collection may have, with their stemmers and stop words."""

import threading
from functools import cache

import icu
import Stemmer

from galvan.search.analysis.characters import lowered
from galvan_core.support.errors import InvalidInputError

DEFAULT_LANGUAGE = "en"
NO_LANGUAGE = "none"

_STEMMER_CODES = {"nb": "no", "nn": "no"}
# The lists are short on purpose. BM25 gives any common word little weight, and a query needs only
# to lose those that would make nearly every document a match.
_STOP_WORDS = {
    "en": """
        a about an and any are as at be been but by can could did do does for from had has have how
        i if in into is it its me my of on or our should so such than that the their them then there
        these they this those to was we were what when where which while who why will with would you
    """,
    "de": """
        aber als am an auch auf aus bei das dass dem den der des die du ein eine einem einen einer
        eines er es für hat ich im in ist mit nach oder sich sie sind um und vom von wann war warum
        was welche wer werden wie wir wird wo zu zum zur
    """,
    "es": """
        a al como cómo con cual cuál cuando cuándo de del donde dónde el en es esta este la las le
        lo los me mi o para pero por que qué quien quién se son su sus un una y yo
    """,
    "fr": """
        à au aux avec ce ces cette comment dans de des du elle en est et il ils je la le les mais ne
        nous ou où par pour pourquoi quand que quel quelle qui se sont sur un une vous y
    """,
    "it": """
        a al alla che chi come con da dei del della delle di dove e è gli i il in io la le lo ma mi
        nel nella o per perché quale quando si sono su un una uno
    """,
    "nl": """
        aan als bij dat de die dit een en er het hij hoe ik in is je maar met naar of om op te van
        voor waar waarom wanneer wat welke wie wordt ze zijn
    """,
    "pt": """
        a à ao as com como da das de do dos e é em eu mas na nas no nos o onde os ou para por qual
        quando que quem são se um uma
    """,
    "ru": """
        а бы был была было в вы где для до же за и из или к как когда кто ли мы на но о об он она
        они от по почему с то ты у что это я
    """,
}

_thread = threading.local()


def is_language(code: str) -> bool:
    return code == NO_LANGUAGE or (len(code) == 2 and code in icu.Locale.getISOLanguages())


def check_language(code: str) -> None:
    if not isinstance(code, str) or not is_language(code):
        raise InvalidInputError(
            'language must be a two-letter ISO 639-1 code, such as "de", or "none", '
            f"not {str(code)[:40]!r}."
        )


def stem(word: str, language: str) -> str:
    """Return a lowered word's stem, or the word itself if Snowball does not know the language."""
    stemmers = vars(_thread)  # A stemmer serves one thread.
    if language not in stemmers:
        stemmers[language] = _new_stemmer(language)
    stemmer = stemmers[language]
    return str(stemmer.stemWord(word)) if stemmer else word


@cache
def stop_words(language: str) -> frozenset[str]:
    return frozenset(lowered(_STOP_WORDS.get(language, ""), language).split())


def _new_stemmer(language: str) -> Stemmer.Stemmer | None:
    try:
        return Stemmer.Stemmer(_STEMMER_CODES.get(language, language), maxCacheSize=0)
    except KeyError:
        return None
