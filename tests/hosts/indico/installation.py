"""A real Indico in a scratch folder, with its own PostgreSQL, Redis, web server and Celery."""

import os
import pty
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

import psycopg2

INDICO = str(Path(sys.executable).with_name("indico"))
_PREPARED = Path(sys.prefix, f"indico-{version('indico')}.dump")
_LOGGING = """
version: 1
root: {level: INFO, handlers: [file]}
loggers: {indico: {handlers: [file], propagate: false}, celery: {handlers: [file]}}
formatters: {plain: {format: '%(levelname)s %(name)s %(message)s'}}
handlers: {file: {class: logging.FileHandler, filename: indico.log, formatter: plain}}
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.05)
    return result


def postgres_program(name):
    return str(max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=name))


class Servers:
    """Processes that end with the `with` block, and a folder for them."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="pushsync-indico-"))
        self._running = {}

    def __enter__(self):
        with ExitStack() as on_failure:
            on_failure.push(self)
            self._set_up()
            on_failure.pop_all()
        return self

    def __exit__(self, *error):
        for name in reversed(list(self._running)):
            self.stop(name)
        shutil.rmtree(self.folder)

    def start(self, name, command, port=None, **options):
        with (self.folder / f"{name}.out").open("a") as output:
            process = self._running[name] = subprocess.Popen(
                command, stdout=output, stderr=output, cwd=self.folder, process_group=0, **options
            )

        def listening():
            assert process.poll() is None, (self.folder / f"{name}.out").read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        if port:
            eventually(listening)

    def stop(self, name):
        process = self._running.pop(name)
        process.send_signal(signal.SIGINT)
        try:
            process.wait(20)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


class Postgres(Servers):
    """A cluster whose database `prepared` has had `indico db prepare`, to be copied."""

    def __init__(self, *, durable=False):
        super().__init__()
        self.port = free_port()
        self._durable = durable

    def _set_up(self):
        # PostgreSQL refuses to run as root.
        owner = {"user": "postgres"} if os.geteuid() == 0 else {}
        if owner:
            shutil.chown(self.folder, "postgres")
        data = str(self.folder / "data")
        initdb = [postgres_program("initdb"), "-NA", "trust", "-U", "postgres", "-E", "UTF8", data]
        subprocess.run(initdb, check=True, capture_output=True, cwd=self.folder, **owner)
        server = [postgres_program("postgres"), "-D", data, "-p", str(self.port), "-k", data]
        self.start("postgres", server + ([] if self._durable else ["-F"]), self.port, **owner)
        eventually(self._accepts)
        # As in Indico's own guide, the site's role is no superuser.
        self.execute("postgres", "CREATE ROLE indico LOGIN")
        self.execute("postgres", "ALTER ROLE indico SET lock_timeout = '20s'")  # Fail, never hang.
        self.execute("postgres", "CREATE DATABASE prepared OWNER indico")
        self.execute("prepared", "CREATE EXTENSION unaccent; CREATE EXTENSION pg_trgm")
        if _PREPARED.exists():
            self.restore("prepared", _PREPARED)
        else:
            with Installation(self, "prepared", plugins=("livesync", "citadel")) as site:
                site.indico("db", "prepare")
            self.dump("prepared", self.folder / "dump")
            shutil.move(self.folder / "dump", _PREPARED)

    def dump(self, database, path):
        command = [postgres_program("pg_dump"), "-Fc", "-f", path, self.url(database, "postgres")]
        subprocess.run(command, check=True)

    def restore(self, database, path):
        command = [postgres_program("pg_restore"), "-1", "-d", self.url(database, "postgres"), path]
        subprocess.run(command, check=True)

    def url(self, database, user="indico"):
        return f"postgresql://{user}@127.0.0.1:{self.port}/{database}"

    def execute(self, database, statement):
        connection = psycopg2.connect(self.url(database, "postgres"))
        try:
            connection.autocommit = True
            cursor = connection.cursor()
            cursor.execute(statement)
            return cursor.fetchall() if cursor.description else None
        finally:
            connection.close()

    def _accepts(self):
        try:
            return self.execute("postgres", "SELECT 1")
        except psycopg2.OperationalError:
            return False


class Installation(Servers):
    def __init__(self, postgres, database, *, plugins=("pushsync",), port=None, **settings):
        super().__init__()
        self.postgres = postgres
        self.database = database
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._redis_port = free_port()
        self.config = self.folder / "indico.conf"
        for name in ("cache", "tmp", "log", "archive"):
            (self.folder / name).mkdir()
        (self.folder / "logging.yaml").write_text(_LOGGING)
        self._settings = {
            "SQLALCHEMY_DATABASE_URI": postgres.url(database),
            "SECRET_KEY": os.urandom(32),
            "BASE_URL": self.url,
            "CELERY_BROKER": f"redis://127.0.0.1:{self._redis_port}/0",
            "REDIS_CACHE_URL": f"redis://127.0.0.1:{self._redis_port}/1",
            "CACHE_DIR": str(self.folder / "cache"),
            "TEMP_DIR": str(self.folder / "tmp"),
            "LOG_DIR": str(self.folder / "log"),
            "STORAGE_BACKENDS": {"default": f"fs:{self.folder / 'archive'}"},
            "ATTACHMENT_STORAGE": "default",
            "DEFAULT_TIMEZONE": "Europe/Zurich",
            "DEFAULT_LOCALE": "en_GB",
            "NO_REPLY_EMAIL": "noreply@example.com",
            "SUPPORT_EMAIL": "support@example.com",
            "EMAIL_BACKEND": "indico.vendor.django_mail.backends.locmem.EmailBackend",
            "COMMUNITY_HUB_URL": None,
            "SYSTEM_NOTICES_URL": None,
        }
        self.configure(PLUGINS=set(plugins), **settings)

    def _set_up(self):
        self.start_redis()
        if not self.postgres.execute(
            "postgres", f"SELECT 1 FROM pg_database WHERE datname = '{self.database}'"
        ):
            self.start_afresh()

    def start_afresh(self):
        for stored in (self.folder / "archive").iterdir():
            shutil.rmtree(stored)
        self.postgres.execute("postgres", f"DROP DATABASE IF EXISTS {self.database} (FORCE)")
        self.postgres.execute(
            "postgres", f"CREATE DATABASE {self.database} OWNER indico TEMPLATE prepared"
        )

    def configure(self, **settings):
        self._settings |= settings
        self.config.write_text("".join(f"{k} = {v!r}\n" for k, v in self._settings.items()))

    @property
    def environment(self):
        root = str(Path(__file__).parents[3])
        ours = {"INDICO_CONFIG": str(self.config), "PYTHONPATH": root, "C_FORCE_ROOT": "1"}
        return os.environ | ours

    @property
    def log(self):
        return (self.folder / "log" / "indico.log").read_text()

    def sql(self, statement):
        return self.postgres.execute(self.database, statement)

    def start_redis(self):
        command = ["redis-server", "--bind", "127.0.0.1", "--save", "", "--port"]
        self.start("redis", [*command, str(self._redis_port)], self._redis_port)

    def start_web(self):
        """Like uWSGI in Indico's guide, it loads the application and then forks."""
        command = [sys.executable, "-m", "gunicorn", "--preload", "--workers=2", "--timeout=300"]
        command += ["--no-control-socket", f"--bind=127.0.0.1:{self.port}"]
        command += ["indico.web.flask.app:make_app()"]
        self.start("web", command, self.port, env=self.environment)

    def start_celery(self):
        self.start("celery", [INDICO, "celery", "worker", "-B", "-c", "2"], env=self.environment)

    @contextmanager
    def running(self):
        self.start_celery()
        try:
            self.start_web()
            yield self
        finally:
            for name in self._running.keys() & {"web", "celery"}:
                self.stop(name)

    def indico(self, *arguments, answer=""):
        """Run a command that must succeed, and return what it printed."""
        screen, terminal = pty.openpty()  # livesync sends nothing unless stderr is a terminal.
        with tempfile.TemporaryFile("w+") as output, open(screen, "rb", buffering=0) as errors:
            process = subprocess.Popen(
                [INDICO, *arguments],
                env=self.environment,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=terminal,
            )
            with process.stdin:
                process.stdin.write(answer.encode())
            os.close(terminal)
            complaints = b""
            with suppress(OSError):  # That is how a terminal ends.
                while chunk := errors.read(4096):
                    complaints += chunk
            assert process.wait() == 0, complaints.decode()
            output.seek(0)
            return output.read()
