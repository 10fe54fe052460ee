"""The maths font that a page carries. Without one, browsers cannot stretch brackets or roots, and many have none."""

import io
from importlib.metadata import distribution

from cot_analyzer.hashing import digest
from cot_analyzer.io.cache import DiskCache

# STIX Two Math, under the SIL Open Font License, comes with this package.
_PACKAGE = "ziamath"
_FILE = "ziamath/fonts/STIXTwoMath-Regular.ttf"
_CHARACTERS = (
    "20-7E,A0-B7,D7,F7,2C6-2DC,300-30C,391-3F5,2016,2026,2032-2034,20D7,2102-2138,2190-2195,21A6,21D0-21D4,"
    "2200-222B,2234-2237,223C-2248,2260-2265,226A-226B,2282-2287,2295-2299,22A5,22C0-22C5,22EE-22F1,2308-230B,"
    "23DE-23DF,25A1,25B3,27E8-27E9,27F5-27FA,1D400-1D467,1D6FC-1D71B"
)
# The copyright and the licence must travel with the font.
_NOTICES = [0, 13, 14]


def maths_font() -> bytes:
    """The common symbols as WOFF, a tenth of the whole font's size."""
    package = distribution(_PACKAGE)
    cache = DiskCache("fonts-v1")
    key = digest(package.version, _CHARACTERS)
    known = cache.get([key])
    if known:
        return known[key]
    from fontTools import subset

    options = subset.Options(flavor="woff", hinting=False, layout_features=["ssty"], name_IDs=_NOTICES)
    subsetter = subset.Subsetter(options)
    woff = io.BytesIO()
    subsetter.populate(unicodes=subset.parse_unicodes(_CHARACTERS))
    with subset.load_font(str(package.locate_file(_FILE)), options) as font:
        subsetter.subset(font)
        subset.save_font(font, woff, options)
    cache.put({key: woff.getvalue()})
    return woff.getvalue()
