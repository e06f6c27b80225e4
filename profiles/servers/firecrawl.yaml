# Firecrawl's server. Its service fetches the pages, so one host is enough.
version: 1
npm: firecrawl-mcp
program: firecrawl-mcp
named:
  network: [api.firecrawl.dev]
  env: [FIRECRAWL_API_KEY, FIRECRAWL_API_URL]
