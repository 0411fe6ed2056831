"""One checker for each promise. Each yields a sentence for every way that a history breaks it.

An owner has one client, which does one thing at a time, so the order of its events is the order
in which they happened.
"""

import signal
from collections import Counter, defaultdict
from zlib import crc32

from tests.durability.faults import history as h
from tests.durability.faults.history import of_type

_LIVE = ("RUNNING", "KILLING")
_ENDING_SIGNALS = (signal.SIGHUP, signal.SIGTERM, signal.SIGKILL)


def sessions_survive(history):
    """Sessions stay listed and end as their commands did; LOST needs their own keeper's death."""
    plans, ends, killed_pids, killing = {}, {}, {}, set()
    held, explained, nameless = defaultdict(dict), set(), []
    for event in history:
        match event:
            case h.Planned(job):
                plans[job], killed_pids[job] = event, set()
            case h.Spawned(job, session_id):
                held[plans[job].owner][job] = session_id
            case h.Fault(_, pids):
                for job in plans.keys() - ends.keys():
                    killed_pids[job].update(pids)
            case h.Killing(job, cleanup):
                killing.add(job)
                if cleanup:
                    held[plans[job].owner].pop(job, None)
            case h.Listed(owner, ids):
                for job in (job for job, id_ in held[owner].items() if id_ not in ids):
                    yield f"{job} is no longer listed"
            case h.Failed(owner, error):
                yield f"{owner} got an error: {error}"
            case h.Seen(job) if job in ends:
                if _outcome(event) != _outcome(ends[job]):
                    yield f"{job} ended as {_outcome(ends[job])}, and then was {_outcome(event)}"
            case h.Seen(job, "LOST", "LOST", -1):
                ends[job] = event
                explained.add(event.keeper)
                if not event.keeper:
                    nameless.append(job)
                elif event.keeper not in killed_pids[job]:
                    yield f"{job} is LOST, though its keeper was not killed"
            case h.Seen(job, status) if status not in _LIVE:
                ends[job] = event
                if not _ended_rightly(event, plans[job], job in killing):
                    yield f"{job} ended as {_outcome(event)}, which nothing accounts for"
            case h.Finished(job, total_bytes) if ends[job].total_bytes != total_bytes:
                yield f"{job} printed {total_bytes} bytes, but has {ends[job].total_bytes}"
    # A keeper may die before it has recorded its pid. Its session may then be LOST only if one of
    # the killed pids belongs to no other LOST session.
    for job in nameless:
        if not killed_pids[job] - explained:
            yield f"{job} is LOST, though its keeper was not killed"
    for job in plans.keys() - ends.keys():
        yield f"{job} never ended"


def watches_are_exact(history):
    """A Watch gives the true bytes in order from its position, and a gap only for dropped ones."""
    plans = {plan.job: plan for plan in of_type(history, h.Planned)}
    first_kept = {seen.job: seen.first_position for seen in of_type(history, h.Seen)}
    for watch in of_type(history, h.Watched):
        truth, position = h.true_output(plans[watch.job].pipes), watch.position
        for piece in watch.pieces:
            if piece.start != position or piece.end <= piece.start:
                yield f"{watch.job} sent {piece.start} to {piece.end} to a watcher at {position}"
            elif piece.checksum is None and piece.end > first_kept[watch.job]:
                yield f"{watch.job} sent a gap up to {piece.end} over output that it kept"
            elif piece.checksum not in (None, crc32(truth[piece.start : piece.end])):
                yield f"{watch.job} sent wrong bytes at {piece.start}"
            position = piece.end
        if watch.total_bytes not in (None, position):
            yield f"{watch.job} sent its exit at {position} of {watch.total_bytes} bytes"


def requests_happen_once(history):
    """Every try of a request gets the same answer, and the command sees the request once.

    Also, no session exists that no Spawn returned.
    """
    answers, words, cut_short = {}, defaultdict(dict), set()
    ids = {spawned.id for spawned in of_type(history, h.Spawned)}
    for event in history:
        match event:
            case h.Spawned(job, session_id) if answers.setdefault(job, session_id) != session_id:
                yield f"{job} was spawned as both {answers[job]} and {session_id}"
            case h.Wrote(job, word, position) if words[job].setdefault(word, position) != position:
                yield f"{word} was written at both {words[job][word]} and {position}"
            case h.Listed(owner, listed):
                for session_id in set(listed) - ids:
                    yield f"{owner} has {session_id}, which no Spawn returned"
            case h.Seen(job, cause=cause) if cause not in ("FINISHED", "UNSPECIFIED"):
                cut_short.add(job)
    for ledger in of_type(history, h.Ledger):
        job, written = ledger.job, list(words[ledger.job])
        if ledger.starts > 1 or (not ledger.starts and job not in cut_short):
            yield f"{job} began {ledger.starts} times"
        if repeated := [word for word, count in Counter(ledger.words).items() if count > 1]:
            yield f"{job} read {repeated} more than once"
        # A job that was cut short may not have read the last words that it was sent. It may also
        # have read one word whose Write got no reply.
        shared = min(len(written), len(ledger.words)) if job in cut_short else None
        if ledger.words[:shared] != written[:shared] or len(ledger.words) > len(written) + 1:
            yield f"{job} was sent {written}, and read {ledger.words}"


def notices_last_until_acknowledged(history):
    """A notice is pending from when its end can be seen until it is acknowledged, and only then."""
    plans = {plan.job: plan for plan in of_type(history, h.Planned)}
    ids = {spawned.job: spawned.id for spawned in of_type(history, h.Spawned)}
    causes = {seen.job: seen.cause for seen in of_type(history, h.Seen)}
    owed = {job for job, cause in causes.items() if plans[job].notify and cause != "KILL"}
    allowed, due = defaultdict(set), defaultdict(set)
    for job in owed:
        allowed[plans[job].owner].add(ids[job])
    for event in history:
        match event:
            case h.Seen(job, status) if status not in _LIVE:
                due[plans[job].owner].add(ids[job])
            case h.Acknowledged(job):
                allowed[plans[job].owner].discard(ids[job])
            case h.Notified(owner, pending):
                for session_id in due[owner] & allowed[owner] - set(pending):
                    yield f"the notice of {session_id} is missing"
                for session_id in set(pending) - allowed[owner]:
                    yield f"the notice of {session_id} is acknowledged, or was never owed"
                if len(set(pending)) < len(pending):
                    yield f"one watch of {owner}'s notices repeated itself: {pending}"


def output_is_bounded_and_never_shifts(history):
    """The newest `output_bytes` are kept, within an eighth; positions and line numbers stay put."""
    latest, most = {}, h.OUTPUT_BYTES * 9 // 8
    for event in history:
        match event:
            case h.Seen(job, first_position=first, total_bytes=total):
                before, latest[job] = latest.get(job, event), event
                if first < before.first_position or total < before.total_bytes:
                    yield f"{job}'s positions went back, to {first} and {total}"
                if not min(total, h.OUTPUT_BYTES) <= total - first <= most:
                    yield f"{job} keeps {total - first} of {total} bytes"
            case h.Stored(job, size) if size > most:
                yield f"{job} has {size} bytes of output on disk"
            case h.ReadLines(job, lines):
                for number, text in lines:
                    if text != str(number):
                        yield f"{job}'s line {number} reads {text!r}"


def damage_is_contained(history):
    """A damaged file costs no other session, and a newer format is refused by name."""
    for event in history:
        match event:
            case h.Reopened(file, _, bystander, whole) if bystander not in whole:
                yield f"damage to {file} cost {bystander}"
            case h.NewerFormat(number, status, message):
                if status == 0 or f"format {number}" not in message:
                    yield f"format {number} was not refused by name: {message!r}"


def ending_always_wins(history):
    """Whatever is in the way, Kill or a timeout ends every process and gives the real status."""
    for ended in of_type(history, h.Ended):
        if ended.cause != ended.wanted:
            yield f"{ended.fault}: wanted {ended.wanted}, and got {ended.cause}"
        elif ended.code - 128 not in _ENDING_SIGNALS:
            yield f"{ended.fault}: got the exit code {ended.code}, which is not the real one"
        if ended.escaped:
            yield f"{ended.fault}: a process outlived its session, which named no survivor"


def nothing_is_left(history):
    for remains in of_type(history, h.Remains):
        for stray in (*remains.processes, *remains.descriptors, *remains.files):
            yield f"{stray} is left over"


CHECKERS = (
    sessions_survive,
    watches_are_exact,
    requests_happen_once,
    notices_last_until_acknowledged,
    output_is_bounded_and_never_shifts,
    damage_is_contained,
    ending_always_wins,
    nothing_is_left,
)


def violations(history):
    """Run every checker, and return {checker's name: violations} for those that found any."""
    found = {checker.__name__: list(checker(history)) for checker in CHECKERS}
    return {name: sentences for name, sentences in found.items() if sentences}


def _outcome(seen):
    return seen.status, seen.cause, seen.code, seen.total_bytes


def _ended_rightly(seen, plan, was_killed):
    return {
        ("EXITED", "FINISHED"): seen.code == plan.code,
        ("KILLED", "TIMEOUT"): plan.code is None,
        ("KILLED", "KILL"): was_killed,
    }.get((seen.status, seen.cause), False)
