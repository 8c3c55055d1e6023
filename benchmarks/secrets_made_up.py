"""A hundred made-up secrets, each in a text such as a developer pastes. Model-written.

Every value is drawn at run time, so that no scanner takes this file for a leak. In a shape,
`<a40>` is 40 characters of the alphabet `a`, `<pw>` is a password such as a person thinks up,
and `~` is dropped. In a text, `§` is where the value goes.
"""

import random
import re
import string
from dataclasses import dataclass

ALPHABETS = {
    "a": string.ascii_letters + string.digits,
    "b": string.ascii_letters + string.digits + "+/",
    "d": string.digits,
    "h": "0123456789abcdef",
    "l": string.ascii_lowercase + string.digits,
    "o": string.ascii_lowercase,
    "t": string.ascii_uppercase + "234567",
    "u": string.ascii_letters + string.digits + "-_",
}
WORDS = [
    "maple",
    "otter",
    "violet",
    "harbor",
    "pepper",
    "falcon",
    "meadow",
    "copper",
    "tundra",
    "walnut",
    "ember",
    "quartz",
]
UUID = "<h8>-<h4>-4<h3>-a<h3>-<h12>"
PEM = "<b64>\n<b64>\n<b64>\n<b28>"

# Tokens that only their own format identifies.
MARKED = [
    ("gh~p_<a36>", "try cloning with § and tell me"),
    ("github_~pat_11<a20>_<a59>", "the new one is §"),
    ("gh~s_<a36>", "Actions printed § in the log"),
    ("gl~pat-<u20>", "use § for the mirror"),
    ("AK~IA<t16>", "the CI user is §, it has S3 access"),
    ("sk-~proj-<u120>", "401 with §"),
    ("sk-~ant-api03-<u93>AA", "switch to § for the evals"),
    ("sk-~<h32>", "DeepSeek 用这个 § 就行"),
    ("AI~za<u35>", "maps is loaded with §"),
    ("GOC~SPX-<u28>", "the console shows §"),
    ("ya~29.<u140>", "gcloud printed §"),
    ("xo~xb-<d12>-<d13>-<a24>", "the bot runs as §"),
    ("xa~pp-1-A<t10>-<d13>-<h64>", "socket mode needs §"),
    ("sk_~live_<a48>", "charges go through §"),
    ("wh~sec_<a32>", "stripe listen says §"),
    ("S~G.<u22>.<u43>", "mail is sent with §"),
    ("np~m_<a36>", "publish with §"),
    ("py~pi-AgEIc" + "HlwaS5vcmc<u120>", "twine wants §"),
    ("h~f_<a34>", "the gated repo opens with §"),
    ("do~p_v1_<h64>", "doctl uses §"),
    ("sh~pat_<h32>", "the shop's admin API takes §"),
    ("dckr_~pat_<u27>", "push the image with §"),
    ("hv~s.<u90>", "vault gave me §"),
    ("gl~sa_<a32>_<h8>", "dashboards are provisioned by §"),
    ("lin_~api_<a40>", "sync the tickets with §"),
    ("nt~n_<d11><a35>", "the Notion integration is §"),
    ("da~pi<h32>", "the notebook job runs with §"),
    ("gs~k_<a52>", "Groq: §"),
    ("tskey-~auth-<a12>-<a33>", "join the tailnet with §"),
    ("AGE-SECRET-~KEY-1<t58>", "sops decrypts with §"),
    ("<d10>:A~A<u33>", "BotFather answered §"),
    ("ey~JhbGciO" + "iJIUzI1NiJ9" + ".ey~J<u60>.<u43>", "why is § expired already?"),
    ("LT~AI<a20>", "阿里云的账号是 §"),
    (PEM, "-----BEGIN OPENSSH PRIV~ATE KEY-----\n§\n-----END OPENSSH PRIV~ATE KEY-----"),
    (PEM, "it starts\n-----BEGIN RSA PRIV~ATE KEY-----\n§"),
]

# Values that a name in code or configuration identifies.
NAMED = [
    ("<b40>", "aws_secret_access_key = §"),
    ("<pw>", "DB_PASSWORD=§"),
    ("<h64>", "export SECRET_KEY_BASE=§"),
    ("<a32>", '{"client_id": "web", "client_secret": "§"}'),
    ("<pw>", "postgres:\n  user: app\n  password: §\n  port: 5432"),
    ("<h32>", "TWILIO_AUTH_TOKEN='§'"),
    ("<a40>", 'const apiKey = "§";'),
    ("<pw>", "<server><id>nexus</id><password>§</password></server>"),
    ("<pw>", "spring.datasource.password=§"),
    ("<b43>=", "[Interface]\nPrivateKey = §\nAddress = 10.0.0.2/32"),
    (UUID, "HEROKU_API_KEY=§"),
    ("<b86>==", "DefaultEndpointsProtocol=https;AccountName=logs;AccountKey=§;"),
    ("<pw>", "Server=db;Database=shop;User Id=sa;Pwd=§;"),
    ("<a36>", "//registry.example.com/:_authToken=§"),
    ("<b38>==", '{"auths": {"registry.example.com": {"auth": "§"}}}'),
    ("<pw>", "conn = connect(host='db', user='etl', passwd='§')"),
    ("<a24>", "requirepass §"),
    ("<pw>", "machine git.example.com login ci password §"),
    ("<h32>", "$env:DD_API_KEY = '§'"),
    ("<pw>", "- name: SMTP_PASS\n  value: §"),
    ("<a48>", 'token := "§"'),
    ("<pw>", "define('DB_PASSWORD', '§');"),
    ("<b43>=", "APP_KEY=base64:§"),
    ("<a32>", "ENV JWT_SIGNING_KEY §"),
    ("<t32>", "otpauth://totp/Shop:ana?secret=§&issuer=Shop"),
]

# Values that their position in a URL, a header or a command identifies.
PLACED = [
    ("<a18>", "postgres://app:§@db.example.com:5432/shop"),
    ("<a16>", "mongodb+srv://root:§@cluster0.example.net/test"),
    ("<a28>", "REDIS_URL=redis://:§@cache.example.com:6379/0"),
    ("<h40>", "git clone https://§@git.example.com/team/app.git"),
    ("<a24>", "https://hooks.slack.com/serv~ices/T0AAAAAAA/B0BBBBBBB/§"),
    ("<u68>", "https://discord.com/api/web~hooks/112233445566778899/§"),
    (UUID, "https://open.feishu.cn/open-apis/bot/v2/hook/§"),
    ("<h32>", "GET https://api.example.com/v1/weather?q=Oslo&api_key=§"),
    ("<a43>%3D", "https://logs.example.net/a.zip?sv=2022-11-02&sp=r&sig=§"),
    ("<u48>", 'curl -H "Authorization: Bearer §" https://api.example.com'),
    ("<b30>==", "Authorization: Basic §"),
    ("<a32>", "curl -H 'X-Api-Key: §' localhost:8080/health"),
    ("<l32>", "Cookie: theme=dark; sessionid=§"),
    ("<pw>", "curl -u admin:§ http://localhost:9200/_cat/indices"),
    ("<pw>", "mysql -u root -p§ shop"),
    ("<pw>", "sshpass -p '§' ssh deploy@build"),
    ("<a30>", "docker login -u ci --password § registry.example.com"),
    ("<a20>", "redis-cli -h cache -a § ping"),
    ("<pw>", "CREATE USER report WITH PASSWORD '§';"),
    ("<l6>.<l16>", "kubeadm join 10.0.0.1:6443 --token §"),
]

# Values that only a sentence identifies, or nothing does.
SPOKEN = [
    ("<pw>", "The staging password is §"),
    ("<pw>", "I changed the admin password to § yesterday"),
    ("<pw>", "log in as admin / § and open the settings"),
    ("<pw>", "user ana, pw §"),
    ("<words>", "the passphrase for the backup key is §"),
    ("<a40>", "here's my API key: §"),
    ("<h40>", "use the token § for the staging API"),
    ("<a32>", "Our webhook secret is `§`, don't commit it."),
    ("<pw>", "数据库密码是 §，别告诉别人"),
    ("<pw>", "测试环境账号 admin，密码：§"),
    ("<a32>", "把密钥换成§再试一次"),
    ("<a40>", "令牌为 §"),
    ("<pw>", "Das Passwort ist §"),
    ("<pw>", "| host | user | password |\n|---|---|---|\n| db1 | root | § |"),
    ("<pw>", "**Password:** §"),
    ("<d6>", "the PIN of the signing card is §"),
    ("<o4> <o4> <o4> <o4>", "Gmail app password: §"),
    ("<pw>", "§ is the password of the test router"),
    ("<b40>", "and the other half of the AWS pair is §"),
    ("<a48>", "try this one instead: §"),
]

GROUPS = {"marked": MARKED, "named": NAMED, "placed": PLACED, "spoken": SPOKEN}


@dataclass(frozen=True)
class MadeUp:
    """One made-up secret, and the text that contains it."""

    group: str
    shape: str
    pattern: str
    value: str
    text: str


def made_up(seed: int = 0) -> list[MadeUp]:
    """Return all the secrets, with values drawn from `seed`."""
    draw = random.Random(seed)
    secrets = []
    for group, cases in GROUPS.items():
        for shape, text in cases:
            value = re.sub(r"<([a-z]+)(\d*)>", lambda part: _drawn(draw, *part.groups()), shape)
            value = value.replace("~", "")
            whole = text.replace("~", "").replace("§", value)
            secrets.append(MadeUp(group, shape, text, value, whole))
    return secrets


def _drawn(draw: random.Random, kind: str, length: str) -> str:
    if kind == "words":
        return "-".join(draw.sample(WORDS, 4))
    if kind == "pw":
        first, second = draw.sample(WORDS, 2)
        return f"{first.title()}{draw.choice('_!@.')}{second}{draw.randrange(10, 2030)}"
    return "".join(draw.choices(ALPHABETS[kind], k=int(length)))
