"""Deferral of termination signals, so that a step or a save is never left incomplete."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from envs.gym.user_code import UserCodeTimeout, get_active_user_call

# Windows has no SIGHUP.
_TERMINATION_SIGNALS = [
    signal.Signals[name] for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]
# The time allowed for a step of a user-defined environment after a signal.
_STEP_TIMEOUT_SECONDS = 1.0
_MAX_DEFERRAL_SECONDS = 10.0  # After this, a repeated signal is no longer deferred.
_timed_out_call: object | None = None


@contextmanager
def defer_signals(on_first_signal: Callable[[], object] = lambda: None) -> Iterator[list[float]]:
    """Defer the signals that would raise KeyboardInterrupt. Yield the list of their timestamps."""
    timestamps: list[float] = []

    def handle_signal(signal_number: int, _: object) -> None:
        timestamps.append(time.monotonic())
        if len(timestamps) == 1:
            schedule_user_code_timeout(signal_number)
            on_first_signal()
        if _timed_out_call and _timed_out_call is get_active_user_call():
            raise UserCodeTimeout
        if timestamps[-1] - timestamps[0] > _MAX_DEFERRAL_SECONDS:
            raise KeyboardInterrupt

    deferred_signals = []
    if threading.current_thread() is threading.main_thread():
        deferred_signals = [
            signum
            for signum in _TERMINATION_SIGNALS
            if signal.getsignal(signum) is signal.default_int_handler
        ]
    for signum in deferred_signals:
        signal.signal(signum, handle_signal)
    try:
        yield timestamps
    finally:
        for signum in deferred_signals:
            signal.signal(signum, signal.default_int_handler)


def schedule_user_code_timeout(signal_number: int = signal.SIGINT) -> None:
    """Resend `signal_number` if the main thread's current call into user code times out."""

    def check_timeout() -> None:
        global _timed_out_call
        if call is get_active_user_call():
            _timed_out_call = call
            if hasattr(signal, "pthread_kill"):  # Also interrupts a sleep.
                signal.pthread_kill(threading.main_thread().ident or 0, signal_number)
            else:
                signal.raise_signal(signal_number)

    if call := get_active_user_call():
        timer = threading.Timer(_STEP_TIMEOUT_SECONDS, check_timeout)
        timer.daemon = True
        timer.start()
