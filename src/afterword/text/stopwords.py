"""Stop words and other low-information words, in English and Chinese."""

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
