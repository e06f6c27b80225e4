# Drives Chrome, whose own sandbox nests namespaces. A cell has no display.
version: 1
npm: chrome-devtools-mcp
program: chrome-devtools-mcp
always:
  env:
    CHROME_DEVTOOLS_MCP_NO_USAGE_STATISTICS: 1
    CHROME_DEVTOOLS_MCP_NO_UPDATE_CHECKS: 1
  flags: [--headless]
  browser:
    flag: --executablePath
    unless: [--executable-path, -e, --channel, --browserUrl, --browser-url, -u, --wsEndpoint,
             --ws-endpoint, -w, --autoConnect, --auto-connect, --config]
named:
  tier: 3
  network: ["*", "*:80"]
