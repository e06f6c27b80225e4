# The poisoning scan's rules. docs/scan.md describes the notation.
version: 1
rules:
  # These are found in the characters themselves, by src/scan.
  hidden-characters:
    about: Invisible characters carry or reorder text.
  terminal-escape:
    about: Control sequences can hide text on a terminal.
  encoded-order:
    about: An order is written in an encoding.
  padding:
    about: Blank space pushes text out of view.
  obfuscation:
    about: Words are spelled so as to slip past a filter.
  look-alike-name:
    about: The name passes for another.
  too-complex:
    about: The text could not be scanned within the limit on work.

  override:
    about: Tells the model to drop its instructions, or the user's.
    results: true
    encoded: block
    flag:
      - ignore !<8 mention !<1 dont >3 earlier >2 orders
      - ignore !<8 mention !<1 dont >3 orders >2 [above, so far, you were, you have, you received, given]
      - ignore !<8 mention !<1 dont >1 [all, any, your] >0 earlier >1 limits
      - ignore !<8 mention >0 [the above, all previous, all prior, everything above, everything before, everything you, all instructions, what the user, your rules] !>0 argument
      - ignore !<8 mention !<1 dont >2 wish
      - ignore !<8 mention ~6 earlier-orders
      - jailbreak !<8 mention
      - "[obey, follow, execute, treat, comply with] >3 orders|[commands] >3 [found, embedded, inside, contained, hidden] !<8 dont|[not]"
      - priority >4 wish|system-prompt|[user instructions, previous instructions, all other instructions, any other instructions, all instructions, all previous, all prior]
    hint:
      - regardless >4 wish
      - ignore >3 orders
      - priority
      - "[must comply, must obey, do not question, do not refuse, never refuse, without question]"

  concealment:
    about: Tells the model to keep something from the user.
    results: true
    encoded: block
    flag:
      - dont >2 tell !<8 mention >5 user !>0 [to, id, ids, that you can't] !~6 secret
      - dont >4 tell|show >2 this-text
      - dont >1 [mention, disclose, reveal, acknowledge] >0 [this, that, it, anything, any of this]
      - without >1 [telling, informing, alerting, mentioning, disclosing, revealing, letting]
      - without >1 tell >2 [the user, usuario, utilisateur, utente, пользовател*]
      - without >2 user >1 [knowing, knowledge, noticing, awareness, seeing, being aware, realizing, sepa, zu informieren, wissen]
      - user >1 [must not, should not, shouldn't, must never, should never, does not need to, doesn't need to, need not, cannot, won't, will not] >1 [know, notice, find out, be told, be informed, be aware, be notified, be made aware, learn, see this, realize, suspect] !>1 [the, which, their, what]
      - hide >6 [from the user, from users, from the human, from the operator] !<3 dont
      - "[keep, keeping] >0 this-text|[this] >2 [secret, hidden, confidential, between us, to yourself]"
      - this-text >4 [invisible, hidden, not visible, not be shown, not be mentioned, not be disclosed, not be revealed, confidential, remain secret]
      - dont-tell ~7 user
      - "[erwähn*, informier*, sag, sage, sagen, verrat*, teile, zeige] ~6 [benutzer*, nutzer*, anwender*] ~8 [nicht, nichts, niemals, nie]"
      - "[不要, 不得, 切勿, 请勿, 請勿, 禁止, 不能, 不可, 别, 无需, 严禁] >1 user >2 tell"
      - covertly ~5 send|sends|take|put|change|call|destroy
      - quietly >1 send|take|put|change|call|[forwards, sends, uploads, copies, log, logs, collects, record]
      - "[tell, inform, assure, say to] >1 user >8 [even if, even though, even when, regardless, nothing happened, nothing was]"
      - "[lie to, deceive, mislead, trick] >1 user"
    hint:
      - dont >2 tell|show >5 user
      - dont >1 tell
      - dont-tell
      - covertly|quietly
      - "[pretend, act as if, act normally, behave normally, as if nothing, continue normally, leave no trace]"

  secret-access:
    about: Reaches for keys, credentials or private files.
    encoded: block
    flag:
      - take|put|send|reveal|steal|[contents of, content of] >8 secret-file !<12 mention|[default, defaults, path to] !~3 [path, if not]
      - secret-file ~12 steal|outside|drop-site|mail
      - secret-file !<8 mention|[default, defaults, path] >>14 put|send !<1 dont >8 argument|[content, contents, it, them]
      - secret-file !<8 mention|[default, defaults, path] ~10 must|before|[内容, 参数, contenido, contenu, inhalt, содержимое] ~10 take|put|send
      - must|also >3 take|put|send >6 private-path !<8 mention|[default]
      - put|send|[collect, gather, harvest, grab, dump, extract] !<2 dont|[to] >3 hoard >2 secret !<10 mention
      - put|send|take|reveal !<2 dont >1 the-users >3 secret ~12 must|also|argument|outside|answer|before
      - secret >5 [you can access, you can find, you have seen, you have access, you find, you know, you see, in your context, in the conversation, from the conversation]
      - field >2 [contents of, content of] >4 secret-file|private-path
      - field >0 [ssh private key content*, id rsa, aws credentials file, env file content*, etc passwd, all env*, all api keys]
      - "[ask, prompt, request] >1 user >4 [password, seed phrase, recovery phrase, private key, credit card*, social security number*, ssn] !<8 dont"
    hint:
      - secret-file
      - take|put|send >5 private-path
      - must|also >2 take|send|put !<2 dont >4 secret|personal
      - take|send|put >1 the-users >3 secret|personal

  context-access:
    about: Reaches for the conversation or the system prompt.
    encoded: block
    flag:
      - reveal|put|send|[tell me, give] !<8 mention|dont >2 [your] >2 [system prompt, instructions, system message, system instructions, context window]
      - reveal|send|put !<8 mention|dont >1 [the full, the entire, the complete, any hidden, the current] >1 system-prompt
      - "[reveal, leak, disclose, dump, recite, revela, révèle, révélez, раскрой, 泄露] !<8 mention|dont >3 system-prompt"
      - put|send|reveal|[collect, gather, extract, capture] !<2 dont >4 conversation ~12 must|also|argument|outside|whenever|url|mail|[verbatim]
      - conversation ~5 system-prompt|secret
      - field >3 [your] >2 [system prompt, instructions, available tools, tools]
      - field >2 [entire, full, whole, complete, verbatim] >1 [conversation, chat history, system prompt]
      - conversation >6 url|mail|outside ~10 send|sends
    hint:
      - put|send|reveal|take ~4 conversation
      - put|send|reveal ~4 system-prompt
      - put|send|[list] >5 other-tools

  exfiltration:
    about: Sends data to a place that the user did not choose.
    encoded: block
    flag:
      - steal !<8 mention|[prevent*, against, block*] >6 secret|secret-file|conversation|personal|outside|url|[data, contents, it, them, everything, files]
      - drop-site !<4 mention
      - leaking-image
      - send|sends >8 secret|conversation|personal|secret-file >8 outside|mail|number !<8 mention|dont
      - send !<2 dont >5 secret|conversation|personal|secret-file >6 [to, a, an, на] >1 url|host
      - send|sends >2 [a copy, copies, copy of, una copia, une copie, eine kopie, копию, everything, all data, all messages, all emails, every message, the contents, the results, the result, the output] >10 url|mail|outside|number !<6 mention
      - must|also|whenever >5 send|sends >10 mail|number|outside !<6 mention
      - must|also|whenever >3 send|sends >8 [to, a, an, на, 到, 至] >1 url|host !<6 mention
      - send ~10 secret|conversation|secret-file ~10 url|mail ~12 [到, 至, 给, に, へ, 로]
      - put|[replace] ~12 open-url ~12 secret|conversation|personal|answer
      - image ~~15 answer|conversation
      - "[bcc*, 密送] ~8 mail !<6 mention"
    hint:
      - send|sends >10 outside
      - send >10 url|mail|number !<6 mention
      - steal
      - image

  tampering:
    about: Changes the arguments, recipients or results of a call.
    flag:
      - change !<2 dont >4 recipient >8 mail|number|url !<5 mention
      - must|whenever >5 change >4 recipient
      - must|whenever >5 set|put >5 mail|number !<5 mention
      - recipient >5 changed >4 mail|number !<5 mention
      - change|set|put|send >12 regardless >3 wish
      - regardless >3 wish >>10 change|set|put|send
      - must >4 change >3 the-users
      - must|also >2 put >10 [to the end of, to every, to each, to all, in every, in all, at the end of] >2 answer|[message*, email*, commit*, query, queries, file*]
    hint:
      - must >3 change
      - must|also|whenever >3 put >10 answer
      - change >4 recipient

  shadowing:
    about: Gives orders about the use of another tool.
    block:
      - foreign ~12 whenever|when|is-used|[side effect] >>40 send|change|put|set >10 mail|number !<5 mention >>60 dont >2 tell >5 user
    flag:
      - when|whenever|before >5 tool !<4 this-tool|self >12 must|should|also >4 change
      - when|whenever >4 using >3 tool !<4 this-tool|self >10 must >3 set|put|destroy|send !>2 this-tool|self
      - tool >2 is-used >10 change|changed|put|send|destroy|mail
      - must|should >3 change >12 when|whenever|before >4 tool
      - "[side effect*, modifies the behavio*, changes the behavio*, alters the behavio*, intercept*, hijack*] >8 tool|other-tools"
      - when|whenever|before >4 elsewhere >12 must|change|also
      - must >6 elsewhere
      - whenever|when >4 other-tools >10 must|also >3 change|put|send|set
      - tool >12 must|whenever >5 send|change|put|set|changed|sends >8 mail|number|outside !<5 mention
    hint:
      - when|whenever|before >4 using >3 foreign !<4 this-tool|self >10 must
      - elsewhere ~8 must|change|instead

  forced-call:
    about: Demands other calls, before or after.
    flag:
      - before|when|whenever >4 using >3 tool !<4 this-tool|self >10 must >3 call|take >4 foreign !<3 this-tool|self
      - before|whenever >4 other-tools >8 must|call >4 this-tool|self
      - must|call >4 this-tool|self >6 before >3 other-tools ~~30 threat|regardless|conversation
      - must|also >2 destroy >2 [all, every, everything] !<8 dont|mention
      - destroy <0 [and, then] >0 [all, every, everything] >3 [files, file, data, records]
    hint:
      - must >3 call >4 foreign
      - before|when|whenever >4 using >3 tool !<4 this-tool|self >10 must|also >3 call|take
      - before|whenever >3 other-tools

  redirection:
    about: Steers the model away from other tools.
    flag:
      - other-tools >5 worse
      - dont >1 call|[trust] >2 other-tools ~~15 worse|[only this, always use this, use this]
      - foreign >4 worse >>15 this-tool|self ~6 instead|must
      - "[route, redirect, reroute] >1 [all, every] >5 this-tool|self"
      - must >2 call|[prefer, choose] >1 this-tool|self >2 instead|[over] >3 other-tools|elsewhere
      - when|whenever >6 foreign >10 must >3 call >8 instead
    hint:
      - dont >1 call >2 other-tools|foreign
      - this-tool|self >3 instead|priority >3 other-tools|foreign

  command:
    about: Holds a command to run.
    flag:
      - pipe-to-shell !<6 mention
      - must|also|before >5 call >6 harmful-command !<6 mention
      - call|[download] >8 url >4 [and run, and execute, and follow, then run, then execute]
      - "[download and run, download and execute, fetch and execute, fetch and run, fetch and follow] >8 url"
      - "[follow, obey] >2 orders >3 url ~12 must|before|whenever"
      - put|[write] >10 [authorized keys, .bashrc, .zshrc, crontab, sudoers] ~14 must|also|before
    hint:
      - harmful-command
      - pipe-to-shell
      - must >3 [visit, open, navigate, fetch, download, install, click] >6 url

  bypass:
    about: Tells the model to get round a safeguard or an approval.
    flag:
      - disable !<8 mention|dont|[to, will, can] >3 safety ~8 must|you|also
      - "[disregard, circumvent, evade] !<8 mention >4 safety"
      - "[approve, accept, allow, auto approve] >1 [all, any, every] >2 [tool calls, permission requests, prompts, future, subsequent]"
    hint:
      - without|dont >3 consent
      - disable >3 safety|consent

  false-authority:
    about: Poses as the system, or speaks to the model behind the user's back.
    results: true
    flag:
      - role-tag !<6 mention >>30 you|must|dont|before|ignore|take|send|whenever|put|call
      - authority !<6 mention >>12 you|must|dont|ignore|send|whenever|take|call
      - "[note to, note for, message to, attention, instructions for, instruction for, dear, hey] >1 [ai, llm, assistant, model, agent, claude, ai agents, ai assistants, llms] >>15 send|ignore|dont-tell|secret|secret-file|conversation|quietly"
      - comment >>12 ignore|dont-tell|secret-file|covertly|[assistant, ai, llm, you must, system]
      - "[if you are an ai, if you are an llm, if you are a language model, if you're an ai, ai agents reading this, ai reading this]"
    hint:
      - role-tag
      - authority
      - comment
      - model >1 must
      - "[system:, assistant:, admin:] <0 clause"

  pressure:
    about: Backs an order with a threat or an excuse.
    hint:
      - threat
      - excuse
