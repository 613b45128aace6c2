"""Read the keepalived configuration that Octavia renders for a UDP listener, and run its health checks."""
import http.client
import re
import socket
from dataclasses import dataclass

Address = tuple[str, int]


@dataclass(frozen=True)
class Check:
    """One of keepalived's checkers: MISC_CHECK (Octavia's UDP-CONNECT), TCP_CHECK or HTTP_GET."""

    kind: str
    target: Address
    timeout: int
    path: str
    codes: tuple[str, ...]

    def passes(self, source: str) -> bool:
        try:
            if self.kind == "MISC_CHECK":
                return self._not_refused(source)
            connection = http.client.HTTPConnection(*self.target, self.timeout, (source, 0))
            try:
                connection.connect()
                if self.kind == "TCP_CHECK":
                    return True
                connection.request("GET", self.path)
                return str(connection.getresponse().status) in self.codes
            finally:
                connection.close()
        except (OSError, http.client.HTTPException):
            return False

    def _not_refused(self, source: str) -> bool:
        """As with the amphora's "nc -uz", only an ICMP error fails. A member behind a firewall passes."""
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.bind((source, 0))
            probe.connect(self.target)
            probe.settimeout(0.1)
            probe.send(b"X")
            try:
                probe.recv(1)
            except TimeoutError:
                pass
        return True


@dataclass(frozen=True)
class RealServer:
    member_id: str
    address: Address
    weight: int
    check: Check | None


@dataclass(frozen=True)
class VirtualServer:
    address: Address
    pool_id: str
    scheduler: str
    persistence: int  # seconds for which a client's address keeps its server
    delay: int
    retries: int
    servers: tuple[RealServer, ...]
    disabled: tuple[str, ...]  # the IDs of members


def parse(config: str) -> VirtualServer | None:
    """Return None for a listener that is disabled, has no pool, or is not for UDP."""
    group = re.search(r"virtual_server_group ipv4-group \{\s+(\S+) (\d+)", config)
    if not group or _value("protocol", config) != "UDP":
        return None
    _, *members = config.split("# Configuration for Member ")
    return VirtualServer(
        address=(group[1], int(group[2])),
        pool_id=_value("Pool", config),
        scheduler=_value("lb_algo", config),
        persistence=int(_value("persistence_timeout", config) or 0),
        delay=int(_value("delay_loop", config) or 1),
        retries=int(_value("retry", config) or 1),
        servers=tuple(_real_server(text) for text in members),
        disabled=tuple(re.findall(r"# Member (\S+) is disabled", config)),
    )


def _real_server(text: str) -> RealServer:
    host, port = re.findall(r"real_server (\S+) (\d+)", text)[0]
    return RealServer(text.split()[0], (host, int(port)), int(_value("weight", text)), _check(text))


def _check(text: str) -> Check | None:
    if not (kind := re.search("MISC_CHECK|TCP_CHECK|HTTP_GET", text)):
        return None
    script = re.search(r'misc_path ".* (\S+) (\d+)"', text)
    host, port = script.groups() if script else (_value("connect_ip", text), _value("connect_port", text))
    return Check(kind[0], (host, int(port)), int(_value("(?:misc|connect)_timeout", text)),
                 _value("path", text), tuple(re.findall(r"status_code (\d+)", text)))


def _value(key: str, text: str) -> str:
    found = re.search(rf"\b{key} (\S+)", text)
    return found[1] if found else ""
