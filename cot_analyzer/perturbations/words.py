"""English word lists that tell the rules what they may touch."""

import regex

from cot_analyzer.answers.numerals import NUMBER_WORDS, SCALE_WORDS


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


FUNCTION_WORDS = frozenset(
    _words("""the of and to is are has have had how many much what find if for with that each be let does did
    there it he she they his her on at by from when which such then will were compute solve calculate""")
)

# Words that mark a problem as formal even without LaTeX.
FORMAL = frozenset(
    _words("""integer integers numbers prime primes digit digits divisor divisors polygon triangle function
    polynomial probability sequence equation matrix vector subset subsets permutation permutations
    regular sides angle angles vertices edges radius volume mean median variance""")
)

# Words without content of their own, which any typo leaves readable.
HARMLESS = frozenset(
    _words("""that with such there their they them these those this which where when what have having does
    suppose assume consider find determine compute calculate following given called said define defined denote
    denotes satisfy satisfies satisfying being been were will would could should also then know known note problem
    answer many respectively example""")
)

# Content words, in the singular, that are common and like no other, so that a reader restores them from any typo.
# Those with a near twin are not here: complement, diagonal, integral, median, remainder, increase.
UNMISTAKABLE = frozenset(
    _words("""altitude arithmetic arrange arrangement average bisect bisector board boundary candidate center centre
    choose chosen circle circumcircle circumference circumradius class coefficient collinear color colour column
    combination committee company companies configuration congruent consecutive constant contain coordinate
    counted cylinder decide decimal degree denominator diameter difference different digit distance distinct
    divided divisible divisor element equation equilateral erase exactly expressed expression factorial fraction
    friend function game geometric greatest hypotenuse independent inequality infinite integer intersect
    intersection isosceles largest length matrix maximum midpoint minimum multiple multiplicity negative number
    numerator opposite ordered pairwise parallel parallelogram people children perimeter permutation perpendicular
    person player polygon polynomial positive possible probability product property properties quadratic
    quadrilateral radius randomly rectangle remaining represent result school segment selected sequence smallest
    solution sphere square statement strictly student subset surface tangent teacher tournament trapezoid triangle
    variable vertex vertices volume write writing written point value""")
)

_MATHS_STEMS = _words("""
    abov absolut acute add adjacen after again ahead all alternat altitud altogether amount angle annual
    another anti apart apex apiece approx arc area arithmetic arrang ascend averag axes axis back base befor
    begin behind below between big binar bisect blue black borrow both bottom bought bound broke brown buy
    cannot capacit cent chang cheap choos chord circ clock close coefficien collinear column combin common
    complement complet complex composit compound concav cone congruen consecutiv constant contain converg
    convex coordinat coprime corner cosine cost count coupl cube cubic cup cycl cylind daily day deca decim
    decreas deduct deep degree denominat deposit depth deriv descend diagonal diamet differ digit dime
    dimension discount distan distinct divi dollar doubl down dozen drop during each earl earn east eat edge
    eigh either element eleven ellips else empt end entire equa equi euro even ever exact exceed except exclu
    expens exponen exterior extra face factor fall far fast feet fell few fift final finite first foot form
    fort four fraction free from front full function further gain gallon gave geometr get give got gram graph
    great green grew gross group grow half halv heav height hepta hexa high horizont hour hundred hypoten
    identi imagin incent inch incircl inclu increas independ inequal infinit initial inner inscrib inside
    instead integ interest interior intersect interval into invers irrational isoscel join just keep kept
    kilo larg last late lateral least leav left lend length lent less light limit line liter litre logar
    long lose losing loss lost low major mass matri max mean measur median meter metre mid mile milli min
    mod month more most multi natural near negativ neither net never next nickel nine ninth no numer number
    obtus octa odd off old once only opposit order origin other ounce out over owe paid pair palindrom parab
    paral pay penn penta per pint place plane plus point poly positi possib pound power previous price prim
    prism probab product profit proper proportion pyramid quadr quart quint quotient radi rais random rang
    rate ratio real receiv recipro rectang red regular relativ remain remov repeat replac rest result
    return revers rhomb right rise root rose rotat round row same save scal score second sector segment
    sell semi separat sequenc series set seven shar short side similar simpl sine singl six size slope slow
    small sold solution some south speed spen spher split squar start step still stol strict sub success sum
    surfac symmetr take tall tangen tax ten term tetra than third thirt thousand thrice time together ton
    took top total trapez tri twel twent twice under uni unless unlike until upper used valu variab vector
    vert volum way week weigh west white whole wide width win with won worth yard year yellow yesterday
    young zero today tomorrow morning evening night noon monday tuesday wednesday thursday friday saturday
    sunday january february march april june july august september october november december away sqrt
    forward fair unfair unequal indistin nothing none nobody any kite frust slant varian deviat acre hectar
    head tail latter former
""")
_CARRIES_MATHS = regex.compile(
    r"\L<stems>|\w+(?:gon|hedr|oid|met(?:er|re|ry)|gram|spoon|ths?\b)",
    stems=[*_MATHS_STEMS, *NUMBER_WORDS, *SCALE_WORDS],
)


def carries_maths(word: str) -> bool:
    """Whether a word may give a quantity, relation, unit, order or operation. Errs on the side of yes."""
    return word not in HARMLESS and _CARRIES_MATHS.match(word) is not None


WOMEN = _words("""Alice Amara Amy Ana Ann Anna Anne Beth Betty Carla Carol Chloe Clara Claire Diana Elena Ella
    Emily Emma Eva Fatima Fiona Gina Hana Hannah Helen Ida Isabel Jane Janet Jenny Jessica Jill Joan Julia Julie
    Karen Kate Laura Leah Lena Lila Linda Lisa Lucy Maria Mary Maya Megan Mei Melanie Mia Molly Nadia Nancy
    Natalia Nina Nora Olivia Paula Priya Rachel Rita Rosa Ruth Sally Sandra Sara Sarah Sofia Sophia Sue Susan
    Tara Tina Vera Wendy Zara Zoe""")
MEN = _words("""Aaron Adam Ahmed Alan Albert Andrew Arthur Ben Bob Brian Bruno Carl Carlos Charles Dan Daniel
    Dave David Diego Edward Eric Ethan Felix Fred Gary George Greg Harold Harry Henry Hugo Ian Ivan Jack Jacob
    Jake James Jason Jeff Jim Joe John Jorge Josh Juan Keith Ken Kenji Kevin Kyle Leo Liam Luis Luke Marco
    Marcus Martin Matt Michael Mike Nick Noah Omar Oscar Paul Pedro Peter Raj Ravi Richard Robert Roger Ryan
    Simon Steve Ted Thomas Tim Tom Tony Victor William""")
EITHER = _words("Alex Avery Casey Charlie Chris Jamie Jesse Morgan Quinn Riley Robin Sam Taylor")
