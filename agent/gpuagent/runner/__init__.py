"""The parent process: chooses the cases, hands them to workers, and keeps what has finished."""
