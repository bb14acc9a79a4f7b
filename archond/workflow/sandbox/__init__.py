"""Confining a program to what its run needs.

    keeper ──> warden ──> bubblewrap ──> the program
                 └─ serves its network, keeps its login fresh, and watches its guards

An `Access` says which files it gets and a `Network` which hosts, and `command.confined` turns both
into a command for the keeper. Nothing of that lives in the daemon, so the program outlives it.

`confinement` puts together what an agent gets: a private home, few variables, its grants and a
`checkout` with a private view of git's folder, `holding` what is `obeyed` outside. The turn stops
if a guard `lapses`, and `putting_back` undoes from a `snapshot` what came of that. The `aftermath`
carries over what is safe, and says what was refused.
"""
