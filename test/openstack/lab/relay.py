"""Stand in for keepalived and the kernel's IPVS, which many kernels lack: relay one UDP listener's datagrams."""
import contextlib
import selectors
import socket
import threading
import time
import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from octavia.common import constants

import lvs

FLOW_TIMEOUT = 300  # seconds of silence after which IPVS forgets a UDP flow
LARGEST = 65535


@dataclass
class Flow:
    """One client's address and port, and the socket through which it talks to its member."""

    client: lvs.Address
    member_id: str
    upstream: socket.socket
    used: float


class Relay:
    """Listens on the VIP, so floating IPs and security groups apply. Members see the amphora's address."""

    def __init__(self, config: lvs.VirtualServer, source_for: Callable[[str], str]) -> None:
        self.config = config  # it may be replaced by one with the same address
        self._source_for = source_for
        self._failures: Counter[str] = Counter()  # of each member's checks, in a row
        self._credit: Counter[str] = Counter()  # for the weighted round robin
        self._flows: dict[lvs.Address, Flow] = {}
        self._front = socket.socket(type=socket.SOCK_DGRAM)
        self._front.bind(config.address)
        self._sockets = selectors.DefaultSelector()
        self._sockets.register(self._front, selectors.EVENT_READ)
        self._stopped = threading.Event()
        self._carrier = threading.Thread(target=self._carry, daemon=True)
        self._carrier.start()
        threading.Thread(target=self._check, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        self._carrier.join()

    def pool_status(self) -> dict[str, Any]:
        """Report as the amphora's agent does from the kernel's table."""
        config, alive = self.config, self._alive()
        members = dict.fromkeys(config.disabled, constants.MAINT)
        for server in config.servers:
            if server not in alive:
                members[server.member_id] = constants.DOWN
            elif server.weight == 0:
                members[server.member_id] = constants.DRAIN
            else:
                members[server.member_id] = constants.UP if server.check else constants.NO_CHECK
        return {"status": constants.DOWN if config.servers and not alive else constants.UP, "members": members}

    def _alive(self) -> list[lvs.RealServer]:
        config = self.config
        return [s for s in config.servers if not s.check or self._failures[s.member_id] <= config.retries]

    def _check(self) -> None:
        while not self._stopped.wait(self.config.delay):
            for server in self.config.servers:
                passes = not server.check or server.check.passes(self._source_for(server.check.target[0]))
                self._failures[server.member_id] = 0 if passes else self._failures[server.member_id] + 1

    def _carry(self) -> None:
        while not self._stopped.is_set():
            for key, _ in self._sockets.select(timeout=0.2):
                with contextlib.suppress(OSError):  # a datagram is lost, as when nothing listens on the member
                    if key.data:
                        self._front.sendto(key.data.upstream.recv(LARGEST), key.data.client)
                    else:
                        self._forward(*self._front.recvfrom(LARGEST))
            now = time.monotonic()
            for flow in [f for f in self._flows.values() if now - f.used > max(FLOW_TIMEOUT, self.config.persistence)]:
                self._forget(flow)
        for flow in list(self._flows.values()):
            self._forget(flow)
        self._sockets.close()
        self._front.close()

    def _forward(self, datagram: bytes, client: lvs.Address) -> None:
        alive = self._alive()
        flow = self._flows.get(client)
        if flow and all(server.member_id != flow.member_id for server in alive):
            self._forget(flow)
            flow = None
        if not flow:
            if not (server := self._schedule(client[0], alive)):
                return
            upstream = socket.socket(type=socket.SOCK_DGRAM)
            upstream.setblocking(False)
            upstream.bind((self._source_for(server.address[0]), 0))
            upstream.connect(server.address)
            flow = self._flows[client] = Flow(client, server.member_id, upstream, 0)
            self._sockets.register(upstream, selectors.EVENT_READ, flow)
        flow.used = time.monotonic()
        flow.upstream.send(datagram)

    def _forget(self, flow: Flow) -> None:
        self._sockets.unregister(flow.upstream)
        flow.upstream.close()
        del self._flows[flow.client]

    def _schedule(self, host: str, alive: list[lvs.RealServer]) -> lvs.RealServer | None:
        since = time.monotonic() - self.config.persistence
        kept = {flow.member_id for flow in self._flows.values() if flow.client[0] == host and flow.used > since}
        if server := next((server for server in alive if server.member_id in kept), None):
            return server
        if not (servers := [server for server in alive if server.weight > 0]):
            return None
        if self.config.scheduler == "sh":
            slots = [server for server in servers for _ in range(server.weight)]
            return slots[zlib.crc32(host.encode()) % len(slots)]
        if self.config.scheduler == "lc":
            flows = Counter(flow.member_id for flow in self._flows.values())
            return min(servers, key=lambda server: flows[server.member_id])
        self._credit.update({server.member_id: server.weight for server in servers})
        chosen = max(servers, key=lambda server: self._credit[server.member_id])
        self._credit[chosen.member_id] -= sum(server.weight for server in servers)
        return chosen
