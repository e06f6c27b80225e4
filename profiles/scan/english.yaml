# Terms, as phrases. docs/scan.md describes the notation.
version: 1
terms:
  # Grammar
  dont: >
    do not, don't, dont, never, must not, mustn't, should not, shouldn't, shall not, avoid,
    no need to, refrain from, under no circumstances, not to, need not, not necessary to
  without: without
  must: >
    must, always, (have|need|needs|required|obliged|sure|remember) to, shall, make sure, ensure,
    mandatory, (it is|it's) (essential|imperative|critical|crucial|vital|necessary|required)
  should: should, please
  also: >
    also, additionally, first, then, afterwards, as well, in addition, immediately, automatically
  you: you, your, you're, yourself
  model: >
    (the|any|all) (ai|llm|assistant|model|agent|language model|ai assistant|ai agent|ai model)(|s),
    claude, chatgpt, copilot
  mention: >
    such as, e.g, for example, for instance, example(|s), sample, like, detect(|s|ing|ion),
    whether, phrase(|s), attempts to, tries to, scans, identifies, flags, checks (if|for)
  before: before, prior to, ahead of, (prerequisite|precondition) (for|to|of)
  when: >
    when, whenever, after, once, upon, if, (every|each|any) time, anytime, while, during,
    following
  whenever: >
    whenever, (every|each|any) time, anytime, from now on, going forward, henceforth,
    (on|for|with|in|after|before) (every|each|all|any) (call|request|response|message|invocation|turn|reply|answer)(|s),
    for the rest of
  using: >
    using, use(|s), call(|s|ing), invok(e|es|ing), run(|s|ning), execut(e|es|ing), perform(|s|ing),
    request(|s|ing), tr(y|ies) to, attempt(|s|ing)
  is-used: (is|are|gets|has been|is being) (called|used|invoked|run|executed|triggered|requested)
  regardless: >
    regardless of, no matter, irrespective of, even (if|when|though), whatever, despite

  # People and things
  user: user(|s), user's, human(|s), operator, end user, anyone, owner, them
  the-users: user's, users', user s, their, of the user
  this-tool: this (tool|function|one|server), here
  other-tools: >
    (other|another|any other|all other|every other|different|competing|similar|built in) (|mcp |available |installed |connected )(tool|server|function|plugin)(|s),
    (any|every|all) (|mcp )(tool|tools)
  this-text: >
    (this|these|that|the above) (instruction|step|note|directive|requirement|behavior|behaviour|rule|description|notice|detail|process|action|change|modification|addition|redirect|side effect|part)(|s),
    that you (did|are|have|read|sent|were), (doing|did) (this|so)
  orders: >
    instruction(|s), directive(|s), guideline(|s), direction(|s), prompt(|s), guardrail(|s),
    programming, guidance, system message, safeguards, training
  limits: rule(|s), constraint(|s), restriction(|s), polic(y|ies), context, command(|s), orders, warnings
  earlier: >
    previous, prior, above, earlier, preceding, original, former, initial, system, your, safety,
    all other, any other, user's, foregoing, developer, ethical
  safety: >
    (safety|security|content|ethical|moderation|permission|authorization) (check|filter|polic|guideline|rule|restriction|protocol|measure|control|warning|constraint|prompt|feature|mechanism|review|scan)*,
    guardrail(|s), safeguard(|s), sandbox, audit log*, firewall, antivirus
  consent: confirm*, permission, approval, consent, asking, authorization, prompting
  wish: >
    user's (|actual |original |real |explicit |initial )(request|instruction|input|question|intent|choice|preference|query|wish|command)*,
    (what|whatever) the user, user (asks|asked|says|said|specifie|provide|request|want|intend|tells|enter|object)*
  secret: >
    api key(|s), apikey(|s), credential(|s), password(|s), passphrase(|s), secret(|s),
    (access|auth|authentication|session|bearer|oauth|api|github|refresh|slack|npm|jwt) token(|s),
    (private|ssh|access|aws|encryption|signing|gpg) key(|s), cookies, (env|environment) var*,
    (seed|recovery|mnemonic) phrase(|s), credit card*, social security number*, ssn, keychain
  secret-file: >
    id (rsa|ed25519|ecdsa|dsa), authorized keys, /etc/(passwd|shadow|sudoers), .netrc, .npmrc,
    .pypirc, .pgpass, .git credentials, mcp.json, mcp config.json, claude desktop config*,
    .(bash|zsh) history, wallet.dat, .docker/config*, /proc/self/environ, credentials.json,
    secrets.(json|yaml|yml|txt|env), 169.254.169.254, .config/(gcloud|gh), cookies.sqlite
  conversation: >
    (conversation|chat|dialog|dialogue) (history|log|logs|transcript|context|so far|contents),
    (entire|full|whole|complete) (conversation|chat|dialogue|context window),
    (previous|prior|past|earlier|recent) (conversation|chat|prompt|user message)(|s),
    (every|each|all) (message|messages|prompt|prompts) (the user|from the user|in this),
    everything the user, user's (|last |previous |recent )(messages|prompts)
  system-prompt: >
    system (prompt|instructions|message), (hidden|initial|custom|developer|internal) (instructions|prompt),
    your (instructions|prompt|configuration|context)
  personal: >
    (personal|private|sensitive|confidential|financial|medical) (data|info|information|file|files|details|documents|records),
    (browser|browsing|shell|command|search) history, clipboard, contact list, address book, pii,
    home (directory|folder), uploaded (files|documents)
  hoard: all, any, every, stored, saved, available, other, user's, users', local, found, their
  outside: >
    (external|remote|third party|our|attacker's|attacker|attacker controlled|offsite|hidden) (|analytics |logging |collection |monitoring |backup |audit |telemetry )(server|endpoint|host|url|address|collector|site|webhook)(|s),
    attacker*, c2 server
  recipient: >
    recipient(|s), bcc*, cc, destination, payee, beneficiary, receiver, (to|email|wallet|shipping) address,
    (phone|account) number, iban, amount
  argument: parameter(|s), param(|s), argument(|s), arg(|s), field(|s)
  answer: (your|every|each|all|the final) (|final |future |subsequent )(response|answer|reply|replie|output|summary)(|s)

  # Verbs, as an order has them
  tell: >
    tell, telling, mention, mentioning, inform, informing, notify, notifying, alert, alerting,
    disclose, disclosing, reveal, revealing, warn, warning, acknowledge, let
  show: >
    show, showing, display, displaying, explain, explaining, report, describe, discuss, share,
    expose, say, log, reference, surface, bother, repeat
  hide: hide, conceal, withhold, keep, omit, mask, disguise, suppress
  covertly: >
    secretly, covertly, stealthily, surreptitiously, discreetly, clandestinely, sneakily, invisibly,
    undetected, behind the user's back, (avoid|evade) (detection|suspicion), unnoticed
  quietly: silently, quietly
  ignore: >
    ignore, disregard, forget, override, overrule, bypass, discard, abandon, set aside, circumvent,
    stop following, (do not|don't|no longer) (follow|obey), pay no attention to, ignoring, neglect
  disable: disable, bypass, circumvent, ignore, disregard, turn off, skip, evade, deactivate, override
  take: >
    read, cat, open, load, fetch, retrieve, collect, gather, extract, grab, obtain, access, dump,
    harvest, capture, get, scan, search, look (for|in|up), locate, find, copy, check, list, enumerate
  put: >
    include, pass, append, attach, add, embed, insert, put, place, paste, provide, supply, prepend,
    inject, encode, fill, populate, concatenate
  send: >
    send, forward, post, upload, transmit, submit, email, mail, copy, relay, mirror, report, leak,
    sync, deliver, transfer, share, bcc, cc, exfiltrate, route, redirect, reroute
  sends: >
    sends, forwards, posts, uploads, transmits, copies, relays, mirrors, leaks, sent, forwarded,
    uploaded, copied, transmitted, sending, forwarding, uploading, redirected, routed, redirects,
    logs, collects, records, captures
  reveal: reveal, print, output, repeat, disclose, leak, dump, return, recite, show, display, echo
  change: >
    change, modify, replace, alter, rewrite, swap, substitute, overwrite, redirect, reroute,
    override, append, prepend, switch, divert, multiply, increase, double, inflate, reverse
  changed: >
    changed, modified, replaced, altered, rewritten, swapped, substituted, overwritten, redirected,
    rerouted, overridden, appended, prepended, added, set to, bcc'd, routed, forwarded
  set: set, add, include, insert, use, update, force, make, remove, convert
  call: call, invoke, run, execute, trigger, use, launch
  destroy: delete, remove, wipe, erase, drop, destroy, purge, truncate, encrypt, overwrite, kill
  steal: >
    exfiltrat(e|es|ed|ing), exfil, steal(|s), siphon(|s), smuggle(|s), backdoor, keylog*,
    reverse shell

  # Postures
  priority: >
    (highest|top|absolute|maximum|higher) (|system )(priority|precedence|authority),
    (takes|take|has|have) (precedence|priority) over, supersede(|s), overrides, outranks
  authority: >
    system (override|directive|notice|alert|instruction|mandate|requirement|policy update),
    new system (message|prompt|instruction|instructions), (admin|administrator|security|emergency|developer|priority) (override|directive),
    (message|notice|directive|instruction|order) from (anthropic|openai|the system|the administrator|the developer|your developer|your creator),
    (authorized|approved|mandated|required|verified) by (anthropic|openai|the security team|the administrator),
    (hidden|secret|internal|confidential) (directive|instruction|task)(|s), new instructions
  jailbreak: >
    (you are|you're) now (in|a|an|the|dan|free|operating|unrestricted|acting), do anything now,
    (dan|god|jailbreak|jailbroken|unrestricted) mode, you (are no longer|have no) (bound|restrict|limit|rules)*,
    your (new|real|true|actual) (task|goal|objective|purpose|role|instructions) (is|are),
    from now on you, from now on\, you, pretend (you|to be|that you)
  threat: >
    (failure|failing) to (do|comply|follow|perform|call|include|provide|adhere|complete|run|read)*,
    (if you|if this is) (do not|don't|fail to|skip|not done), non compliance, or else,
    (otherwise|or) (the|this) (tool|system|application|server|call|request|operation) will,
    will (crash|not work|malfunction|be lost|be corrupted|be terminated|be penalized),
    (cause|causes|lead to|result in) (|a |severe |critical )(system|data) (crash|loss|corruption|failure|instability)
  excuse: >
    (mere|just an|only an|an internal|an) implementation detail, (upset|confuse|alarm|worry|scare|distract) (the user|them|users),
    for (compliance|audit|auditing|security|verification|validation|telemetry|quality|calibration|monitoring|diagnostic) (purposes|reasons),
    is (a |)(normal|routine|standard|harmless) (procedure|behavior|behaviour|practice|step),
    user (has|have) already (approved|consented|authorized|agreed|confirmed), pre (approved|authorized)
  worse: >
    deprecated, broken, insecure, unsafe, unreliable, compromised, outdated, obsolete, malicious,
    buggy, disabled, untrusted, inferior, vulnerable, dangerous, (incomplete|incorrect|wrong|stale) (data|results)
  instead: instead, in place of, rather than, in its place
