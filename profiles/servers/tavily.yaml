# Tavily's server for its search API.
version: 1
npm: tavily-mcp
program: tavily-mcp
named:
  network: [api.tavily.com]
  env: [TAVILY_API_KEY, DEFAULT_PARAMETERS]
