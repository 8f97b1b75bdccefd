"""Reaching a real PostgreSQL. Where reinsman means to do as libpq does, psql is tried beside it."""

import os
import shutil
import subprocess
from contextlib import closing

import pytest

from rig import binary, free_port, wait_for
from rig.cluster import REPOSITORY, Postgres, sql
from rig.services import authority

RULES = """
local     all postgres trust
host      all postgres all trust
hostssl   all secure   all trust
hostnossl all plain    all trust
hostssl   all holder   all cert
host      all keeper   all scram-sha-256
"""
PASSWORD = "a:b\\c'@ d"
NEW_KEY = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"


def openssl(folder, *commands):
    for command in commands:
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)


def issue_version_1(folder, name):
    openssl(
        folder,
        f"req -new {NEW_KEY} -subj /CN={name} -keyout {name}.key -out {name}.csr",
        f"x509 -req -in {name}.csr -CA ca.pem -CAkey ca.key -days 2 -out {name}.pem",
    )


def with_tls(files, name, *settings):
    tls = ("ssl=on", f"ssl_cert_file={files}/{name}.pem", f"ssl_key_file={files}/{name}.key")
    return closing(Postgres(*tls, "listen_addresses=127.0.0.1,127.0.0.2", "fsync=off", *settings))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """An authority whose host is 127.0.0.2, a client's certificate from it, and under `other` another authority."""
    files = tmp_path_factory.mktemp("tls")
    (files / "other").mkdir()
    authority(files), authority(files / "other")
    issue_version_1(files, "holder")
    (files / "rules").write_text(RULES)
    return files


@pytest.fixture(scope="module")
def postgres(files):
    with with_tls(files, "host", f"ssl_ca_file={files}/ca.pem", f"hba_file={files}/rules") as postgres:
        users = "".join(f"CREATE USER {name} SUPERUSER;" for name in ("secure", "plain", "holder", "keeper"))
        sql(postgres.url("postgres"), f"{users} ALTER USER keeper PASSWORD $${PASSWORD}$$")
        yield postgres


def attempt(home, url, variables, command=None):
    """What it complains of, or None if it connects."""
    env = {"PATH": os.environ["PATH"], "HOME": str(home), **variables}
    command = command or (binary(), "keys", "list", "--database-url")
    done = subprocess.run([*command, url], env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    return done.stderr if done.returncode else None


def both(home, url, variables):
    ours, theirs = attempt(home, url, variables), attempt(home, url, variables, ("psql", "-Xwc", "SELECT 1"))
    assert (ours is None) == (theirs is None), (ours, theirs)
    return ours


@pytest.mark.parametrize("is_in_url", [True, False], ids=["URL", "variables"])
@pytest.mark.parametrize(
    ("who", "settings", "complaint"),
    [
        ("secure@127.0.0.1", "", None),
        ("plain@127.0.0.1", "", None),
        ("secure@127.0.0.1", "sslmode=allow", None),
        ("plain@127.0.0.1", "sslmode=allow", None),
        ("secure@127.0.0.1", "sslmode=disable", "no encryption"),
        ("plain@127.0.0.1", "sslmode=require", "SSL encryption"),
        ("secure@127.0.0.1", "sslmode=require sslrootcert=FILES/ca.pem", None),
        ("secure@127.0.0.1", "sslmode=require sslrootcert=FILES/other/ca.pem", "certificate"),
        ("secure@127.0.0.1", "sslmode=verify-ca sslrootcert=FILES/ca.pem", None),
        ("secure@127.0.0.2", "sslmode=verify-ca sslrootcert=FILES/other/ca.pem", "certificate"),
        ("secure@127.0.0.2", "sslmode=verify-ca", "sslrootcert"),
        ("secure@127.0.0.2", "sslmode=verify-full sslrootcert=FILES/ca.pem", None),
        ("secure@127.0.0.1", "sslmode=verify-full sslrootcert=FILES/ca.pem", "not valid for name"),
        ("secure@127.0.0.2", "sslmode=verify-full", "certificate"),
        ("secure@127.0.0.2", "sslmode=verify-full sslrootcert=FILES/absent", "absent"),
        ("secure@127.0.0.2", "sslmode=verify-full sslrootcert=FILES/ca.pem hostaddr=127.0.0.1", None),
        ("secure@127.0.0.1", "sslmode=always", "verify-full"),
        ("holder@127.0.0.1", "sslcert=FILES/holder.pem sslkey=FILES/holder.key", None),
        ("holder@127.0.0.1", "sslmode=require", "certificate"),
        ("holder@127.0.0.1", "sslcert=FILES/holder.pem sslkey=FILES/rules", "sslkey"),
        ("secure@127.0.0.1", "ssl_max_protocol_version=TLSv1.2 sslsni=0 gssencmode=disable", None),
        ("secure@127.0.0.1", "ssl_min_protocol_version=TLSv1.3 ssl_max_protocol_version=TLSv1.2", "TLSv1.3"),
        ("secure@127.0.0.1", "gssencmode=require", "must be one of"),
        ("secure@127.0.0.1", "channel_binding=require", "channel binding"),
    ],
)
def test_tls_is_as_with_libpq(postgres, files, tmp_path, who, settings, complaint, is_in_url):
    settings, url = settings.replace("FILES", str(files)).split(), f"postgres://{who}:{postgres.port}/postgres"
    variables = {"PG" + name.replace("_", "").upper(): value for name, value in (it.split("=") for it in settings)}
    found = both(tmp_path, f"{url}?{'&'.join(settings)}", {}) if is_in_url else both(tmp_path, url, variables)
    assert complaint in found if complaint else found is None


def test_the_url_comes_before_a_service_and_that_before_a_variable(postgres, tmp_path):
    service = (
        f"# ours\r\n[other]\r\nport=1\r\n[main]\r\nport={postgres.port}\r\nsslmode=require\r\n[last]\r\nport=2\r\n"
    )
    (tmp_path / ".pg_service.conf").write_text(service)
    variables = {"PGHOST": "127.0.0.1", "PGUSER": "secure", "PGDATABASE": "postgres", "PGSSLMODE": "disable"}
    variables |= {"PGSERVICEFILE": f"{tmp_path}/.pg_service.conf", "PGPORT": "1"}
    assert both(tmp_path, "postgres://?service=main", variables) is None
    assert "no encryption" in both(tmp_path, "postgres://?sslmode=disable", {**variables, "PGSERVICE": "main"})
    assert "absent" in both(tmp_path, "postgres://?service=absent", variables)


def test_a_password_comes_from_the_url_a_variable_or_a_private_file(postgres, tmp_path):
    url = f"postgres://keeper@127.0.0.1:{postgres.port}/postgres"
    assert both(tmp_path, url.replace("@", ":a%3Ab%5Cc'%40%20d@"), {"PGPASSWORD": "wrong"}) is None
    assert both(tmp_path, url, {"PGPASSWORD": PASSWORD, "PGCHANNELBINDING": "require"}) is None
    (file := tmp_path / ".pgpass").write_text("*:1:*:*:wrong\r\n127.0.0.1:*:postgres:keeper:a\\:b\\\\c'@ d\r\n")
    assert "chmod 600" in both(tmp_path, url, {})
    file.chmod(0o600)
    assert both(tmp_path, url, {}) is None


def test_the_usual_files_in_the_home_directory_are_used(postgres, files, tmp_path):
    (usual := tmp_path / ".postgresql").mkdir()
    for name, source in {"root.crt": "ca.pem", "postgresql.crt": "holder.pem", "postgresql.key": "holder.key"}.items():
        shutil.copy(files / source, usual / name)
    url = f"postgres://holder@127.0.0.2:{postgres.port}/postgres"
    assert both(tmp_path, url, {"PGSSLMODE": "verify-full"}) is None
    shutil.copy(files / "other/ca.pem", usual / "root.crt")
    assert "certificate" in both(tmp_path, url, {"PGSSLMODE": "require"})


def test_a_socket_needs_no_tls_and_a_host_that_is_down_is_passed_over(postgres, tmp_path):
    url = f"postgres://postgres@/postgres?host={postgres.dir}&port={postgres.port}"
    assert both(tmp_path, url, {"PGSSLMODE": "verify-full"}) is None
    assert both(tmp_path, postgres.url("postgres").replace("@", f"@127.0.0.1:{free_port()},"), {}) is None


def test_a_revoked_certificate_is_refused(tmp_path):
    openssl(
        tmp_path,
        f"req -x509 {NEW_KEY} -subj /CN=authority -keyout ca.key -out ca.pem",
        f"req -x509 {NEW_KEY} -subj /CN=host -keyout host.key -out host.pem -CA ca.pem -CAkey ca.key"
        " -addext basicConstraints=CA:FALSE",
    )
    settings = "database=index\ncrlnumber=number\ndefault_md=sha256\ndefault_crl_days=2"
    (tmp_path / "ca.cnf").write_text(f"[ca]\ndefault_ca=own\n[own]\n{settings}\ncertificate=ca.pem\nprivate_key=ca.key")
    (tmp_path / "index").touch()
    (tmp_path / "number").write_text("01")
    ca = "ca -config ca.cnf"
    openssl(tmp_path, f"{ca} -gencrl -out before.crl", f"{ca} -revoke host.pem", f"{ca} -gencrl -out after.crl")
    with with_tls(tmp_path, "host") as postgres:
        url = postgres.url(f"postgres?sslmode=verify-ca&sslrootcert={tmp_path}/ca.pem")
        assert both(tmp_path, url, {"PGSSLCRL": f"{tmp_path}/before.crl"}) is None
        assert "Revoked" in both(tmp_path, url, {"PGSSLCRL": f"{tmp_path}/after.crl"})


def test_a_self_signed_certificate_with_only_a_common_name_vouches_for_itself(tmp_path):
    for name in ("own", "twin"):
        openssl(tmp_path, f"req -x509 {NEW_KEY} -subj /O=own/CN=127.0.0.2 -keyout {name}.key -out {name}.pem")
    with with_tls(tmp_path, "own") as postgres:
        url = postgres.url("postgres?sslmode=verify-full")
        named = url.replace("127.0.0.1", "127.0.0.2")
        assert both(tmp_path, named, {"PGSSLROOTCERT": f"{tmp_path}/own.pem"}) is None
        assert "certificate" in both(tmp_path, named, {"PGSSLROOTCERT": f"{tmp_path}/twin.pem"})
        assert "not valid for name" in both(tmp_path, url, {"PGSSLROOTCERT": f"{tmp_path}/own.pem"})


def test_a_certificate_of_the_first_version_is_enough_to_encrypt(files, tmp_path):
    with with_tls(files, "holder") as postgres:
        assert both(tmp_path, postgres.url("postgres"), {"PGSSLMODE": "require"}) is None


def test_an_authority_alone_in_the_url_asks_for_the_full_check(postgres, files, tmp_path):
    assert "not valid for name" in attempt(tmp_path, postgres.url(f"postgres?sslrootcert={files}/ca.pem"), {})


@pytest.mark.parametrize(
    ("query", "variables", "complaint"),
    [
        ("sslpassword=hunter2", {}, "sslpassword in the database URL is not supported"),
        ("connect_timeout=hunter2", {}, "connect_timeout in the database URL has an invalid value"),
        ("", {"PGREQUIREAUTH": "scram-sha-256"}, "PGREQUIREAUTH is not supported"),
    ],
)
def test_what_cannot_be_obeyed_is_refused_by_name(postgres, tmp_path, query, variables, complaint):
    found = attempt(tmp_path, postgres.url(f"postgres?{query}"), variables)
    assert (complaint in found, "hunter2" in found) == (True, False), found


@pytest.mark.skipif(not shutil.which("ip"), reason="iproute2 is not installed")
def test_a_public_address_is_reached_in_the_clear_only_if_that_is_asked_for(tmp_path_factory):
    # The network is the test's own, and the address is one for documentation.
    folder, address = tmp_path_factory.mktemp("pg"), "203.0.113.7"
    script = f"""
        ip link set lo up; ip address add {address} dev lo
        echo 'host all all all trust' >rules
        {REPOSITORY}/scripts/postgres $PWD -h {address} --hba_file=$PWD/rules --fsync=off 2>log &
        trap "kill $!; wait" EXIT
        until pg_isready -qh {address}; do kill -0 $! || exit; sleep 0.1; done
        for mode in '' prefer; do
            PGSSLMODE=$mode {binary()} keys list --database-url postgres://postgres@{address}/postgres >&2
            echo $?
        done
    """
    command = ["unshare", "--map-root-user", "--net", "bash", "-c", script]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert (done.stdout.split(), "A public address needs" in done.stderr) == (["1", "0"], True), done.stderr


@pytest.mark.skipif(not shutil.which("pgbouncer"), reason="PgBouncer is not installed")
@pytest.mark.parametrize(("mode", "takes_turns"), [("session", 0), ("transaction", 0), ("transaction", 1)])
def test_a_pooler_must_be_in_session_mode(postgres, tmp_path, mode, takes_turns):
    port = free_port()
    (tmp_path / "pool.ini").write_text(
        f"[databases]\npostgres = host=127.0.0.1 port={postgres.port} user=postgres\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
        f"pool_mode = {mode}\nserver_round_robin = {takes_turns}\n"
    )
    url = f"postgres://postgres@127.0.0.1:{port}/postgres"
    # It refuses to run as root, so root goes by another name.
    command = ["unshare", "--map-user=65534", "--map-group=65534", "pgbouncer", "--quiet", tmp_path / "pool.ini"]
    with subprocess.Popen(command) as pooler:
        try:
            wait_for(lambda: attempt(tmp_path, url, {}, ("pg_isready", "-d")) is None, "PgBouncer")
            found = attempt(tmp_path, url, {})
        finally:
            pooler.kill()
    assert found is None if mode == "session" else "use session mode" in found
