"""The heading of each full table, and what a reader must know to understand its figures."""

INTRODUCTION = """\
# Benchmark results

`python -m bench` generates this file from `results.json`. Each cell shows the median of the runs
("turns"), with the minimum and maximum in brackets. A peer is **cut off** after `--patience`
seconds from its first approval (12 by default), and is **stalled** if it approves nothing for that
long."""

CAPTIONS = {
    "run": "",
    "bursts": """\
## Bursts

All requests are pending when the approver starts. The rate and the CPU time are measured from the
first approval to the last. Listing, parsing and the first few hundred probes happen earlier, and
count in "Start to first". On "a core of its own", the contender shares one core with the
benchmark's watch, and the servers and hosts have the others.""",
    "late-addresses": """\
## Late addresses

This is the demo's scale-up, with the signer running. Each kubelet has filed three requests by the
time its Machine gets an address. The times include waiting for the simulated kubelets.""",
    "latency": """\
## Latency

Nodes join one at a time: 40 of each kind, or as many as a peer manages in half of `--patience`. The
time includes the write that files the request or sets the address. A late address arrives 50 ms
after the request, while cluster-machine-approver still retries frequently.""",
    "flood": """\
## Flood

Requests for nodes that do not exist are filed as fast as the API server accepts them. Ten real
nodes ask during the flood, and one more asks when all of it is pending.""",
    "backlog": """\
## Backlog

The approver starts with a day's requests from 750 nodes, each of which filed one every 15 minutes.
Approving any but a node's newest request is an error. The Machines are within the join window.""",
    "settle": """\
## Hosts that settle

All hosts have asked when the approver starts, and each must answer every probe for a settle time of
20 s. Their Machines and Nodes are not padded. The probes that wait are read from `/metrics` twice a
second.""",
    "token-recovery": """\
## Recovery by token

Each lost node has a Machine, a stale Lease and 20 expired certificates in its history. A thief asks
for every name three times: with the bootstrap credential, and with the host token and the recovery
token of one more node. It gets that node. Any other approval of its requests, or a node that stays
out, fails the run. Turns alternate with as many joins in the same cluster, which meet no thief. All
requests are written into etcd before the approver starts.""",
    "commands": """\
## Commands

Each cell has the medians of the CPU time and the peak memory. Every node has a Machine and six
certificates on record, and one in eight has a serving request that is held. The output goes to a
file, and the dumps are kubectl's output. No controller runs.""",
    "writing": """\
These run beside an idle controller, and are timed by the clock. `ban` and `pause` include their
wait until they are obeyed. The agent's memory is its peak until it has stored its first token.""",
    "idle": """\
## Idle

Each Node posts its status every five minutes. A proxy counts the requests other than watches and
Lease renewals for 60 s, or for a peer during `--patience`. Ours are the reads that prove the caches
current. cluster-machine-approver does not watch Nodes, so their updates cost it nothing.""",
    "inventory-5000": """\
## An inventory beside Machines

The same serving requests are approved in turn by Machines and by an inventory. With an inventory,
the approver looks for Machines in a namespace that has none.""",
    "inventory-change": """\
## A change to the inventory

5,000 of the listed hosts have a Node, and serving requests arrive at up to 50 a second. One host's
address changes ten times, and it must then be approved for the new one. A reload lasts from the
rename of the file to the log line `inventory loaded`, including 1 to 2 s of waiting for the file to
rest. An equally long period with no change follows. A request counts for each period in which it
was pending. The target is for the longest wait during a reload, less the median with no change.""",
    "history": """\
## The history

The signer runs on the same cores, because only an issued certificate is recorded. Turns with and
without the history alternate.""",
    "expiry": "Each Node has a history with 20 certificates. The memory is the controller's.",
    "fleet": """\
## A fleet

**These are not 500 API servers.** A proxy on the same cores shows each cluster its own labelled
part of one, and answers lists from that server's cache. Each cluster has its own namespace, client
certificate and connections, and one pending join at the start, whose request is deleted once it is
approved. The fleet is then idle for 90 s, and the memory is the peak until the end of that. A peer
needs a process for each cluster, so its row is for one of the same clusters, idle for `--patience`
seconds.""",
    "fleet-faults": """\
Then 50 of the clusters hang. After 70 s, one more, with an API server of its own, gets 10,000
requests for nodes that do not exist, while a node joins in each of 100 others. At the end a real
node joins in the flooded cluster. `/readyz` is probed each second, with a timeout of 1 s.""",
    "fleet-commands": """\
The commands read the same 500 clusters with `-o json`, while 50 of them hang. No controller runs.
Each of the 5,000 nodes has a history with 20 certificates.""",
    "targets": "## Targets",
}
