"""The thread manager: live threads, their turns, forks, archive and subscriptions."""
