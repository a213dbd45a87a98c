"""What brokers trust for a login: an OAuth token server, and a Kerberos realm. Both on loopback."""

import base64
import json
import os
import shutil
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote_plus

from tests.broker.cluster import HOST, USER, free_ports
from tests.broker.fixtures import unavailable

CLIENT_SECRET = "s3cret+of:the/client"
OAUTH_LOGIN = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"
# Without a key set, Kafka takes unsigned tokens. It still ends each session when its token expires.
OAUTH_PROPERTIES = {
    "sasl.enabled.mechanisms": "SCRAM-SHA-256,OAUTHBEARER",
    "listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms": 3_600_000,
    "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": (
        f'{OAUTH_LOGIN} required unsecuredLoginStringClaim_sub="broker";'
    ),
}


def unsigned_token(seconds):
    now = time.time()
    parts = {"alg": "none"}, {"sub": USER, "iat": now - 1, "exp": now + seconds}
    encoded = (base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in parts)
    return b".".join([*encoded, b""]).decode()


class TokenServer(ThreadingHTTPServer):
    """Grants short tokens for client credentials. Its refusals quote the secret, as some do."""

    def __init__(self, seconds):
        super().__init__((HOST, 0), _Grants)
        self.url = f"http://{HOST}:{self.server_port}/token"
        self.seconds, self.issued, self.away = seconds, [], False
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()


class _Grants(BaseHTTPRequestHandler):
    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        basic = base64.b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
        login = [*map(unquote_plus, basic.split(":"))]
        asked = {"grant_type": ["client_credentials"], "scope": ["kafka"]}
        if self.server.away:
            status, answer = 503, {}
        elif (login, form) != ([USER, CLIENT_SECRET], asked):
            status, answer = 401, {"error": "invalid_client", "error_description": str(login)}
        else:
            self.server.issued.append(token := unsigned_token(self.server.seconds))
            status, answer = 200, {"access_token": token, "expires_in": self.server.seconds}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@contextmanager
def kerberos_realm(folder):
    """Runs MIT's KDC. Yields a client's variables, and a broker's properties and JVM option."""
    if not all(map(shutil.which, ("krb5kdc", "kdb5_util", "kadmin.local"))):
        unavailable("MIT Kerberos is needed: krb5-kdc and krb5-admin-server")
    address, config, keytabs = f"{HOST}:{free_ports(1)[0]}", folder / "krb5.conf", {}
    config.write_text(
        "[libdefaults]\ndefault_realm = TEST\nrdns = false\ndns_canonicalize_hostname = false\n"
        "dns_lookup_kdc = false\ndns_lookup_realm = false\n"
        f"[realms]\nTEST = {{\nkdc = {address}\nkdc_listen = {address}\n"
        f"kdc_tcp_listen = {address}\ndatabase_name = {folder}/database\n"
        f"key_stash_file = {folder}/stash\n}}\n"
    )
    variables = {"KRB5_CONFIG": str(config), "KRB5CCNAME": f"FILE:{folder}/tickets"}
    options = {"env": os.environ | variables | {"KRB5_KDC_PROFILE": str(config)}}
    subprocess.run(["kdb5_util", "create", "-s", "-P", "master"], check=True, **options)
    for name, principal in (("broker", f"kafka/{HOST}"), ("client", USER)):
        keytabs[name] = folder / f"{name}.keytab"
        for query in (f"addprinc -randkey {principal}", f"ktadd -k {keytabs[name]} {principal}"):
            subprocess.run(["kadmin.local", "-q", query], check=True, **options)
    properties = {
        "sasl.enabled.mechanisms": "GSSAPI",
        "sasl.kerberos.service.name": "kafka",
        "listener.name.sasl_ssl.gssapi.sasl.jaas.config": (
            "com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true "
            f'keyTab="{keytabs["broker"]}" principal="kafka/{HOST}@TEST";'
        ),
    }
    variables["KRB5_CLIENT_KTNAME"] = str(keytabs["client"])
    with subprocess.Popen(["krb5kdc", "-n"], **options) as kdc:
        try:
            yield variables, properties, f"-Djava.security.krb5.conf={config}"
        finally:
            kdc.terminate()
