# Works on local repositories, through the system's git.
version: 1
pypi: mcp-server-git
program: mcp-server-git
always:
  reading_tools:
    [git_status, git_diff_unstaged, git_diff_staged, git_diff, git_log, git_show, git_branch]
advice: grant the repository with --read PATH or --write PATH
