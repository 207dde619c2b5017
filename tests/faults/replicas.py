"""Two replicas behind one proxy. One has a token and the other a client certificate."""

import orjson

from approver.sandbox import pki, rights
from approver.sandbox.proxy import Fault
from approver.sandbox.slot import OUR_FLAGS, Approver
from approver.sandbox.workspace import LOOPBACK
from tests.controller.helpers import APPROVALS
from tests.faults.oracle import SETTLE

TOKEN, CERTIFICATE = "token", "certificate"
START_TIMEOUT = 180
LEASE_NAME = "cluster-machine-approver-leader"
FLAGS = (
    *OUR_FLAGS,
    "--disable-status-controller",
    "--leader-elect",
    "--leader-elect-retry-period=1s",
)


def sender(call):
    return CERTIFICATE if call.client_certificate else TOKEN


class Replicas:
    def __init__(self, cluster, proxy, history, lease_seconds, config, *flags):
        self.running = {}
        self.started = []
        self._cluster, self._proxy, self._history = cluster, proxy, history
        self._workspace = workspace = cluster.plane.workspace
        self._ca = workspace.write("ca.crt", cluster.plane.server_ca.certificate)
        self._token, self._pem = workspace.new_path("token"), workspace.new_path("client.pem")
        self._valid = {}
        config = f"nodeRecovery: {{mode: guarded, settle: {SETTLE}s}}\n{config}"
        self._flags = (
            *FLAGS,
            f"--config={workspace.write('config.yaml', config.encode())}",
            *flags,
            f"--leader-elect-lease-duration={lease_seconds}s",
            f"--leader-elect-renew-deadline={lease_seconds - 1}s",
        )
        proxy.inject(Fault(status=401, when=self._has_old_credential))

    async def start(self):
        await self.rotate_token()
        self.rotate_certificate()
        for name in (TOKEN, CERTIFICATE):
            self.launch(name)
        await self.ready()

    def launch(self, name):
        self.running[name] = self._new_process(self._kubeconfig(name))
        self.started.append(self.running[name])

    async def ready(self):
        for replica in self.running.values():
            await replica.ready(timeout=START_TIMEOUT)

    def stop(self):
        for replica in self.started:
            replica.kill()

    async def rotate_token(self):
        token = await self._cluster.rights.token()
        _replace(self._token, token.encode())
        self._valid[TOKEN] = f"Bearer {token}"

    def rotate_certificate(self):
        issued = self._cluster.plane.signer_ca.issue(pki.subject(rights.APPROVER.name))
        _replace(self._pem, issued.certificate + pki.key_pem(issued.key))
        self._valid[CERTIFICATE] = issued.parsed

    def serve_under_new_ca(self):
        """Returns a function that tells the replicas of it."""
        authority = pki.Authority("rotated-server-ca")
        self._proxy.present(authority.issue(pki.subject("kube-apiserver"), [LOOPBACK]))
        return lambda: _replace(self._ca, authority.certificate)

    def leader(self):
        lease = self._history.current("lease", LEASE_NAME)
        holder = lease and lease["spec"]["holderIdentity"]
        return next((name for name, known in self._identities().items() if holder in known), None)

    def approvals_sent(self):
        identities = self._identities()
        return [
            (call.received_at, call.name, identities[sender(call)])
            for call in self._proxy.calls(*APPROVALS)
        ]

    def unheard_since(self, moment):
        """The replicas of which no request has got through since then."""
        calls = self._proxy.calls(resource="leases")
        heard = {sender(each) for each in calls if each.status == 200 and each.received_at > moment}
        return self.running.keys() - heard

    def _new_process(self, kubeconfig):
        return Approver(self._workspace, kubeconfig, self._flags)

    def _identities(self):
        identities = {TOKEN: set(), CERTIFICATE: set()}
        for verb in ("create", "update"):
            for call in self._proxy.calls(verb, "leases"):
                identities[sender(call)].add(orjson.loads(call.body)["spec"]["holderIdentity"])
        return identities

    def _has_old_credential(self, call):
        shown = call.client_certificate or call.headers.get("Authorization")
        return shown != self._valid[sender(call)]

    def _kubeconfig(self, name):
        """It names files, which are replaced under the running replica."""
        users = {
            TOKEN: {"tokenFile": str(self._token)},
            CERTIFICATE: {"client-certificate": str(self._pem), "client-key": str(self._pem)},
        }
        path = self._cluster.plane.kubeconfig()
        config = orjson.loads(path.read_bytes())
        cluster = {"server": self._proxy.url, "certificate-authority": str(self._ca)}
        config["clusters"][0]["cluster"], config["users"][0]["user"] = cluster, users[name]
        path.write_bytes(orjson.dumps(config))
        return path


def _replace(path, content):
    draft = path.with_name(f"{path.name}.new")
    draft.write_bytes(content)
    draft.replace(path)
