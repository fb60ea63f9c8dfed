"""From verified commits to a merged pull request. Nothing here runs under a horizon's confirmation."""
