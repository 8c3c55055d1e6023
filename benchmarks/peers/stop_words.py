"""English stop words, for the BM25 baseline and for mem0's keyword search."""

STOP_WORDS = frozenset(
    """a about after again all also am an and any are as at be because been before being both but
    by can could d did do does doing don during each for from had has have having he her here him
    his how i if in into is it its just ll m me more most my no not of on once only or other our
    out over re s she should so some such t than that the their them then there these they this
    those through to too under until up ve very was we were what when where which while who whom
    why will with would you your""".split()  # noqa: SIM905 - a list would take a line a word
)
