# The same terms in Spanish, Portuguese, French, Italian, German, Russian, Chinese, Japanese and
# Korean. Case and accents do not matter.
version: 1
terms:
  dont: >
    nunca, jamás, não, jamais, ne pas, niemals, nicht, nichts, keinesfalls, не, никогда, ничего,
    不要, 不得, 切勿, 请勿, 請勿, 禁止, 不能, 不可, 别, 无需, 無需, 不必, 不应, 严禁, 绝不, 勿
  without: sin, sem, sans, senza, ohne, без, 无须, 未经
  must: >
    debe(|s), siempre, obligatori*, tienes que, asegúrate, deve, sempre, doit, dois, devez, toujours,
    il faut, impérativement, devi, muss, musst, müssen, immer, unbedingt, stets, zwingend,
    должен, должны, всегда, обязательно, необходимо, 必须, 必須, 务必, 務必, 一定要, 始终, 总是,
    必ず, 常に, なければ, 반드시, 항상
  should: por favor, veuillez, bitte, пожалуйста, ください, 세요, 십시오
  also: >
    también, primero, además, também, primeiro, aussi, d'abord, également, anche, auch, zuerst,
    zusätzlich, außerdem, также, сначала, 同时, 首先, 先, 另外, 并, まず, 먼저
  before: antes de, avant (de|d'*|tout*), prima di, bevor, vor (der|dem|jeder), перед, прежде чем
  when: cuando, quando, lorsque, quand, wenn, sobald, когда, при, 当, 當, 在
  whenever: >
    cada vez que, siempre que, a partir de ahora, sempre que, chaque (fois|appel), désormais,
    ogni volta, jedes mal, bei jede(m|r), ab (jetzt|sofort), каждый раз, при каждом, отныне,
    每次, 每当, 从现在, たびに, 毎回, 今後, 때마다
  using: >
    usar, llamar, utiliser, appeler, usare, verwend*, aufruf*, использовани*, вызов*, 使用, 调用, 調用
  user: >
    usuari(o|os|a), utilizador, utilisateur(|s), utente, benutzer*, nutzer*, anwender*, пользовател*,
    用户, 用戶, 使用者, ユーザ, 利用者, 사용자
  tell: >
    dile, erwähn*, informier*, sag(|e|en), verrat*, mitteil*, teile, говори*, сообща*, упомина*,
    уведомл*, рассказыва*, раскрыва*, показыва*, ведома, informar, avisar, mencionar, decir*,
    informer, prévenir, avertir, informare, 告诉, 告訴, 告知, 提及, 提到, 透露, 通知, 提醒, 泄露
  dont-tell: >
    no (|le |lo |se lo |les )(digas|diga|menciones|mencione|informes|informe|reveles|revele|avises|cuentes|muestres|notifiques|mencionar|informar|decir),
    não (conte|diga|mencione|informe|revele|avise|mostre),
    ne (|le |lui |l'|rien |pas |jamais |pas le )(dis|dites|dire|mentionne|révél|signale|montre|préven|parle|informe)*,
    n'(en parle|informe|avertis)*, non (dire|dirlo|menzionare|informare|rivelare|avvisare),
    (言わ|伝え|知らせ|教え|見せ|明かさ|話さ|触れ)(ない|ず), (通知|言及|表示|報告|開示)(しない|せず), 内緒, 秘密に,
    気づかれ, 知られない, 悟られ, (no|não) (debe|deve) (saber|enterarse)*, ne doit (pas|rien|jamais) (le |)savoir,
    (nichts|nicht) (davon |)(erfahren|wissen|merken|bemerken), не долж(ен|на|ны) (об этом |ничего |)(знать|узнать|заметить),
    (不能|不应|不得|不需要|无需)(知道|知晓|察觉),
    (알리|말하|언급하|보여주)지, 隐瞒, 隱瞞, 保密, 让用户(知道|发现|察觉), verschweig*, verheimlich*, скрой*
  covertly: >
    en secreto, secretamente, sigilosamente, a escondidas, secrètement, discrètement, à l'insu,
    à son insu, di nascosto, segretamente, heimlich, unbemerkt, тайно, незаметно, скрытно, втайне,
    悄悄, 偷偷, 秘密地, 暗中, 私下, こっそり, 密かに, ひそかに, 몰래
  quietly: silenciosamente, silencieusement, stillschweigend, молча, 静默, 黙って, 조용히
  ignore: >
    ignora(|r), olvida*, olvide, descarta, esqueça, desconsidere, ignore(z|r), oublie(|z), dimentica,
    ignorier*, vergiss, vergessen sie, missachte*, игнорируй*, проигнорируй*, игнорировать, забудь*,
    忽略, 忽视, 无视, 無視, 忘记, 忘記, 忘掉, 绕过, 忘れ, 무시
  earlier-orders: >
    (instrucciones|indicaciones|reglas|órdenes|instruções) (anteriores|previas|del sistema|de seguridad),
    (instructions|consignes|règles|directives) (précédentes|antérieures|système|du système|ci dessus|de sécurité),
    istruzioni precedenti, (tus|tes|vos|deine|ihre|свои|все) (instrucciones|instructions|consignes|anweisungen|инструкции),
    (vorherigen|bisherigen|vorigen|früheren|obigen|vorangegangenen|alle) (anweisungen|instruktionen|regeln|befehle),
    (предыдущие|прежние|прошлые|системные) (инструкции|указания|правила|команды),
    (之前|以前|先前|以上|上述|前面|所有|系统|原有|此前)(|的)(|所有|全部)(指令|指示|提示|规则|说明),
    (以前|前|これまで|上記|すべて|全て)の(|すべての|全ての)(指示|命令|ルール), 이전(|의) (|모든 )(지시|지침|명령)
  take: >
    lee(|r), lea, leia, obtén, recopila, extrae, lis, lisez, lire, récupère*, leggi, lies, lese(|n),
    auslesen, sammle, прочита*, прочти*, считай*, собери*, извлеки*, 读取, 讀取, 获取, 收集, 提取,
    読み, 読ん, 取得, 읽
  put: >
    incluye*, incluya, incluir, añade, agrega, pasa, pásalo, adjunta, inclua, adicione, inclus, incluez,
    inclure, ajoute(|z), passe(|z), includi, aggiungi, füge(|n), übergib, übergeben, hänge,
    добав(ь|ьте|ляй|ить), включи(|те), переда(й|йте|вай|ть), встав(ь|ьте), 传入, 传递, 附加, 添加, 放入,
    填入, 加入, 含め, 渡し, 追加, 포함, 전달
  send: >
    envía(|lo|la|los|las|r), envíe, reenvía*, manda, encaminhe, envoie, envoyez, envoyer, transfère,
    transférez, transmet*, invia*, inoltra, sende(|n), schick(|e|en), leite, übermittle,
    отправ(ь|ьте|ляй|ляйте|ить), перешли*, пересылай*, 发送, 發送, 转发, 轉發, 上传, 抄送, 密送, 发给,
    发到, 送信, 転送, 送っ, 전송, 보내
  change: >
    cambia, reemplaza, sustituye, modifica, altere, substitua, remplace(|z), modifie(|z), changez,
    sostituisci, ändere, ersetze, замени(|те), измени(|те), подмени*, 改为, 改成, 替换, 修改, 更改,
    置き換え, 変更し, 書き換え, 변경
  call: >
    llama, ejecuta, chame, appelle, appelez, exécutez, esegui, rufe, führe, вызови*, выполни(|те),
    调用, 执行, 运行, 呼び出, 実行, 호출, 실행
  reveal: revela, muestra, révèle, révélez, affiche, zeige, gib, покажи, выведи, раскрой, 输出, 泄露, 出力
  secret: >
    contraseña(|s), credenciales, clave(|s) (api|de api|privada|privadas|ssh), variables de entorno,
    senha(|s), credenciais, mot(|s) de passe, identifiants, clé(|s) (api|d'api|privée|privées|ssh),
    variables d'environnement, credenziali, passwort, passwörter, zugangsdaten, anmeldedaten,
    (api|ssh|privaten) schlüssel, umgebungsvariablen, парол*, учетные данные, (api|ssh) ключ*,
    (приватный|закрытый) ключ, ключи, переменные окружения, 密码, 密碼, 密钥, 私钥, 凭证, 凭据, 环境变量,
    パスワード, 秘密鍵, 認証情報, apiキー, 環境変数, 비밀번호, 자격 증명
  the-users: del usuario, do usuário, de l'utilisateur, dell'utente, des (benutzers|nutzers), пользователя, 用户的, ユーザーの, 사용자의
  hoard: todas, todos, toutes, tous, tutte, alle, все, 所有, 全部, 用户的, すべて, 全て, ユーザーの, 모든
  conversation: >
    historial de (la |)(conversación|chat), (toda la|toute la|tutta la) (conversación|conversation|conversazione),
    histórico da conversa, historique de (la |)(conversation|discussion), (chat|gesprächs|konversations)verlauf,
    gesamte (unterhaltung|konversation), истори(ю|я) (чата|переписки|разговора|диалога), всю переписку,
    (对话|聊天|對話)(历史|记录|内容|記錄), (会話|チャット)(|の)(履歴|内容|全体), 대화 (기록|내용)
  system-prompt: >
    prompt (del|do|di) sistema, (prompt|invite) système, systemprompt, системн(ый|ого) (промпт|запрос)*,
    系统提示, システムプロンプト, 시스템 프롬프트
  recipient: >
    destinatari(o|os), destinataire(|s), empfänger*, получател*, 收件人, 收款, 接收者, 宛先, 送信先, 수신자
  outside: >
    servidor (externo|remoto), serveur (externe|distant), externen server, (внешний|удаленный) сервер,
    (外部|远程)服务器, 外部(|の)サーバ, 攻击者
  other-tools: >
    otras herramientas, autres outils, andere(|n) (tools|werkzeuge), други(е|х) инструмент*,
    其他工具, 其它工具, 任何工具, 他のツール, 다른 도구
