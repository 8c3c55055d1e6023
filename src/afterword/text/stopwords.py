"""Stop words and other low-information words."""

STOP_WORDS = frozenset(
    """
    a about above after again all also am an and any are aren as at be because been before being
    below between both but by can cannot could couldn d did didn do does doesn doing don done down
    during each else even ever few for from further had hadn has hasn have haven having he her here
    hers herself him himself his how i if in into is isn it its itself just ll m may me might more
    most must my myself no nor not now of off on once only or other ought our ours ourselves out
    over own re s same shall she should shouldn so some such t than that the their theirs them
    themselves then there these they this those through to too under until up upon us ve very was
    wasn we were weren what when where whether which while who whom whose why will with won would
    wouldn yet you your yours yourself yourselves
    """.split()  # noqa: SIM905 - a list literal would take 180 lines
)

COMMON_WORDS = frozenset(
    """
    able actually add ahead already always another anything around ask back bad best better big bit
    call case change check code come continue create current currently day different easy end every
    everything example explain file find fine first fix get give go going good great happen hello
    help hey hi idea instead keep kind know last less let like line little long look lot made make
    many maybe mean much need never new next nice nothing ok okay old one part please point pls
    pretty put question quick quickly really right run said say see seem set show simple since small
    something sound start still stuff sure take tell thank thanks thing think time today try two
    update use using via want way well without work write wrong yeah yep yes
    """.split()  # noqa: SIM905
)
"""Words common to all requests. They are indexed, but sharing one says little about the subject."""

FUNCTION_CHARACTERS = frozenset(
    "的了是在我你他她它们这那个吗呢吧啊呀哦嗯和与或也都就还又很太不没有要会能可以把被给让请帮一下些么什怎哪好"
)

COMMON_PAIRS = frozenset(
    """
    继续 谢谢 现在 今天 问题 使用 如何 为何 应该 时候 知道 看看 代码 文件 修改 添加 增加 然后 已经
    之前 之后 如果 因为 所以 但是 进行 开始 东西 事情 地方 解释 告诉 麻烦 需求 必须 直接 统一 里面
    """.split()  # noqa: SIM905
)


def _by_language(**words: str) -> dict[str, frozenset[str]]:
    return {language: frozenset(each.split()) for language, each in words.items()}


LATIN_STOP_WORDS = _by_language(
    spanish="""como cómo cuando cuál donde dónde el ella entre esa ese eso esta está están este esto
        la las los muy más para pero por porque que qué sobre sus también una unas unos""",
    portuguese="""aos das ela ele entre essa esse esta está este foi isso isto já mais muito não
        onde para pela pelo por porque quando que seu sobre sua são também uma você é""",
    french="""avec ces cette dans elle être ils je la le les leur mais nous où pourquoi quand que
        quel quelle qui sont très une vous à ça""",
    german="""aber als auch auf aus bei beim das dass diese dieser dieses durch ein eine einem einen
        einer für ich kann muss nach nicht noch nur oder sich sie sind über und uns vom vor warum
        wenn werden wie wir wird wo zu zum zur""",
    italian="""alla anche che dalla degli dei della delle gli la le nei nel nella perché più quando
        quella quello questa questo sono sul sulla una è""",
)
"""By the name of the language's stemmer. They show a text's language.

Many are also names, such as "EIN", so they are indexed. Only a query in that language drops them.
"""

AMBIGUOUS_STOP_WORDS = _by_language(
    spanish="al con de del en es lo nos se ser sin su un y ya",
    portuguese="ao com da de dos em mas na nas nos os ou se sem ser um",
    french="au aux ce de des du en est et il ne ou par pas pour qu se ses sur un",
    german="dem den der des die du es im ist mit von",
    italian="al ci con da dal del di il non per se si su un uno",
)
"""Further ones, such as "CI" or "die", which are too common in English to show a language."""

OTHER_STOP_WORDS = frozenset(
    """
    а без бы был была были было быть в вам вас во вот все всё вы где да для до его ее её если есть
    еще ещё же за зачем здесь и из или им их к как какая какие какой когда кто ли мне мы на нам нас
    не нет ни но ну о об он она они от по под после почему при про с со так там то тоже только тут
    ты у уже чем через что чтобы эта эти это этого этой этом этот я
    أن أو إلى التي الذي ثم على عن في كان كيف لا لم لماذا ما مع من هذا هذه هل هو هي
    और का कि की के को क्या क्यों कैसे तो था थी नहीं ने पर भी में यह लिए वह से हम है हैं हो
    """.split()  # noqa: SIM905
)
"""Those of Russian, Arabic and Hindi."""

OTHER_COMMON_WORDS = frozenset(
    """
    ahora bien continúa dale favor gracias hacer haz necesito perfecto puedes quiero sigue sí vale
    agora beleza bem certo continua continuar faça fazer obrigada obrigado perfeito pode preciso
    quero sim
    accord continuez fais faire faut maintenant merci oui parfait peux plaît te vas veux
    bitte danke genau gut ja jetzt kannst mach machen mal nein passt soll weiter
    adesso bene favore grazie perfetto puoi sì va vai voglio
    давай давайте добавь дальше можно можешь надо нужно ок отлично пожалуйста понятно привет
    продолжай продолжайте сделай сейчас спасибо теперь хорошо хочу
    تابع جيد حسنا شكرا فضلك نعم
    अच्छा करें करो कृपया जारी ठीक धन्यवाद रखें हाँ
    """.split()  # noqa: SIM905
)

KOREAN_ENDINGS = frozenset("은는을를에요다니습합해줘세")
"""Syllables that end a word as a particle or a polite form, and seldom as part of its root."""
