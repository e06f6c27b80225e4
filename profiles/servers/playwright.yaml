# Drives a browser, whose own sandbox nests namespaces. With no display it runs headless.
version: 1
npm: "@playwright/mcp"
program: [playwright-mcp, mcp-server-playwright]
always:
  browser:
    variable: PLAYWRIGHT_MCP_EXECUTABLE_PATH
    unless: [firefox, webkit, msedge, --executable-path, --cdp-endpoint, --extension, --config,
             PLAYWRIGHT_MCP_BROWSER, PLAYWRIGHT_MCP_CDP_ENDPOINT, PLAYWRIGHT_MCP_CONFIG]
named:
  tier: 3
  network: ["*", "*:80"]
