openapi: 3.1.0
info:
  title: Tool Gateway
  version: "1"
  description: Bodies that are marked as OpenAI's follow OpenAI's API reference. Lists are newest first.
security: [{admin: []}]

paths:
  /v1/chat/completions:
    post: &run
      summary: Run the tool loop
      security: &client [{client: []}]
      parameters:
        - {name: x-gateway-tools, in: header, schema: {type: string}, description: "`none`, or patterns."}
        - {name: x-gateway-trace, in: header, schema: {enum: ["1"]}, description: Adds `gateway.calls`.}
        - {name: Idempotency-Key, in: header, schema: {type: string}}
      requestBody: &openai {description: OpenAI's., content: {application/json: {schema: {type: object}}}}
      responses: &theirs
        "200": {description: "OpenAI's, whole or streamed."}
        default: &error {description: An error., content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}}
  /v1/messages:
    post:
      <<: *run
      requestBody: &anthropic {description: Anthropic's., content: {application/json: {schema: {type: object}}}}
      responses: &anthropics {default: {description: "Anthropic's, whole or streamed."}}
  /v1/messages/count_tokens:
    post: {summary: Count a prompt's tokens, security: *client, requestBody: *anthropic, responses: *anthropics}
  /v1/responses:
    post: *run
    get: {summary: Answers a WebSocket upgrade with 426, security: *client, responses: {default: *error}}
  /v1/responses/{id}:
    parameters: &id [{name: id, in: path, required: true, schema: {type: string}}]
    get: {summary: Get a stored response, security: *client, responses: *theirs}
    delete: {summary: Delete a stored response, security: *client, responses: *theirs}
  /v1/models:
    get: {summary: List the agents and the upstreams' models, security: *client, responses: *theirs}
  /v1/models/{model}:
    parameters: [{name: model, in: path, required: true, schema: {type: string}}]
    get: {summary: Get one model, security: *client, responses: *theirs}
  /v1/embeddings: &relayed
    post: &relay {summary: Relayed to the model's upstream, security: *client, requestBody: *openai, responses: *theirs}
  /v1/moderations: *relayed
  /v1/completions: *relayed
  /v1/audio/{action}: &relayed_action
    parameters: [{name: action, in: path, required: true, schema: {type: string}}]
    post: *relay
  /v1/images/{action}: *relayed_action
  /v1/tools:
    get:
      summary: List the key's tools
      security: *client
      responses:
        "200":
          description: The tools.
          content:
            application/json:
              schema: {required: [tools], properties: {tools: {type: array, items: {$ref: "#/components/schemas/Tool"}}}}
        default: *error
  /v1/tools/{name}:
    parameters: &name [{name: name, in: path, required: true, schema: {type: string}}]
    post:
      summary: Call a tool through the usual checks
      security: *client
      requestBody: &arguments {description: The arguments., content: {application/json: {schema: {type: object}}}}
      responses: &result {"200": {description: "The result, as JSON or text."}, default: *error}
  /mcp: &mcp
    post: &rpc
      summary: Serve the key's tools to an MCP client, over streamable HTTP
      security: *client
      requestBody: {description: One JSON-RPC message., content: {application/json: {schema: {type: object}}}}
      responses: {default: {description: "A JSON-RPC message, alone or at the end of a stream."}}
  /mcp/: *mcp
  /mcp/{agent}:
    parameters: [{name: agent, in: path, required: true, schema: {type: string}}]
    post: *rpc
  /.well-known/oauth-protected-resource: &resource
    get: &metadata {summary: "Where an MCP client's user signs in (RFC 9728)", security: [], responses: {"200": {description: The metadata.}, default: *error}}
  /.well-known/oauth-protected-resource/mcp: *resource
  /.well-known/oauth-protected-resource/mcp/: *resource
  /.well-known/oauth-protected-resource/mcp/{agent}:
    parameters: [{name: agent, in: path, required: true, schema: {type: string}}]
    get: *metadata
  /v1/sign-in:
    post:
      summary: Claim a user's sign-in to a tool server, with the code that its last page showed
      security: *client
      requestBody: {content: {application/json: {schema: {required: [code], properties: {code: {type: string}}}}}}
      responses: {"200": {description: "`server` names it."}, default: *error}
  /files/{token}/{name}:
    parameters: [{name: token, in: path, required: true, schema: {type: string}}, {name: name, in: path, required: true, schema: {type: string}}]
    get: {summary: A file that a tool or a script has made, security: [], responses: {"200": {description: Its bytes.}, default: *error}}
  /sign-in/{link}:
    parameters: [{name: link, in: path, required: true, schema: {type: string}}]
    get: {summary: Begin a sign-in in a browser, security: [], responses: {"302": {description: To the provider.}}}
  /oauth/{issuer}/callback:
    parameters: [{name: issuer, in: path, required: true, schema: {type: string}}]
    get: {summary: Where the provider sends the browser back, security: [], responses: {"200": {description: A page.}}}

  /admin/v1/chat/completions:
    post: {summary: Run the tool loop as the admin, requestBody: *openai, responses: *theirs}
  /admin/v1/models:
    get: {summary: List the models as the admin, responses: *theirs}
  /admin/v1/tools/{name}:
    parameters: *name
    post: {summary: "Call a tool as the admin, a plugin's too", requestBody: *arguments, responses: *result}
  /v1/config/agents:
    get:
      summary: List the agents
      parameters: [{name: versions, in: query, schema: {const: true}, description: Adds `version` and `in_file`.}]
      responses:
        "200":
          description: The file's, under the stored ones.
          content:
            application/json:
              schema: {required: [data], properties: {data: {type: array, items: {$ref: "#/components/schemas/Agent"}}}}
        default: *error
  /v1/config/agents/{id}:
    parameters: *id
    get:
      summary: Get an agent
      responses: &one_agent
        "200": &agent {description: The agent., content: {application/json: {schema: {$ref: "#/components/schemas/Agent"}}}}
        default: *error
    put:
      summary: Store an agent. If a condition fails, it is a 412.
      parameters: &conditions
        - {name: If-Match, in: header, schema: {type: string}, description: "The agent's `ETag`, which is its `version` in quotes."}
        - {name: If-None-Match, in: header, schema: {const: "*"}, description: There must be no such agent yet.}
      requestBody: *agent
      responses: *one_agent
    delete:
      parameters: *conditions
      summary: Remove a stored agent, which brings back the file's
      responses: &done {"200": {description: Done.}, default: *error}
  /v1/config/agents/validate:
    post:
      summary: Check an agent and list its tools, saving nothing
      requestBody: *agent
      responses:
        "200":
          description: The verdict.
          content:
            application/json:
              schema:
                required: [valid, errors, tools]
                properties: {valid: {type: boolean}, errors: &texts {type: array, items: {type: string}}, warnings: *texts, tools: *texts}
        default: *error
  /admin/runs:
    get:
      summary: Page through the audit trail. Results are cut at 200 characters.
      parameters:
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 200, default: 50}}
        - {name: before, in: query, schema: &text {type: string}, description: The last page's `next`.}
        - {name: api, in: query, schema: *text}
        - {name: key, in: query, schema: *text}
        - {name: agent, in: query, schema: *text}
        - {name: user, in: query, schema: *text}
        - {name: thread, in: query, schema: *text}
        - {name: model, in: query, schema: *text}
        - {name: status, in: query, schema: {type: integer}}
        - {name: failed, in: query, schema: {const: true}, description: "Its status is 400 or more, or a call failed."}
        - {name: figure, in: query, schema: {enum: [requests, failed_requests, calls, failed_calls]}, description: The runs that this figure of the overview has counted.}
        - {name: brief, in: query, schema: {const: true}, description: "Gives at most eight calls of a run, without their texts, and `counts` of them all."}
        - {name: tool, in: query, schema: *text}
        - {name: server, in: query, schema: *text}
        - {name: outcome, in: query, schema: *text, description: "`failed` stands for any but `ok` and `pending`."}
        - &since {name: since, in: query, schema: *text, description: "Unix time, or an ISO date or time."}
        - &until {name: until, in: query, schema: *text}
      responses:
        "200":
          description: A page. It may be short and still have a `next`.
          content:
            application/json:
              schema:
                required: [data, next]
                properties:
                  data: {type: array, items: {$ref: "#/components/schemas/Run"}}
                  next: &maybe_text {type: [string, "null"]}
        default: *error
  /admin/runs/{id}:
    parameters: *id
    get:
      summary: Get a run, with its timeline
      responses:
        "200": {description: The run., content: {application/json: {schema: {$ref: "#/components/schemas/Run"}}}}
        default: *error
  /admin/results/{id}:
    parameters: *id
    get:
      summary: "A piece of the whole `text` of a call's result, with its `size` and the `next` offset"
      parameters: [{name: offset, in: query, schema: {type: integer, default: 0}}]
      responses: *done
  /admin/approvals:
    get:
      summary: List the calls that wait for an operator
      security: &approver [{admin: []}, {approver: []}]
      responses:
        "200":
          description: The pending approvals.
          content:
            application/json:
              schema: {required: [data], properties: {data: {type: array, items: {$ref: "#/components/schemas/Approval"}}}}
        default: *error
    post:
      summary: Make one decision on several calls of one run, such as a script's. It holds for all or none.
      security: *approver
      requestBody:
        content: {application/json: {schema: {required: [ids, approve], properties: {ids: *texts, approve: {type: boolean}, reason: *text}}}}
      responses: *done
  /admin/approvals/decided:
    get: {summary: "This operator's last 100 decisions, each with what came of its `call`", security: *approver, responses: *done}
  /admin/keys:
    get: {summary: "List the keys, with their `source` and `last_used`", responses: *done}
    post:
      summary: Make a key. Its secret is shown this once.
      requestBody: &key_settings
        description: "A key's settings as in the file, without `key` and `jwt`, and optionally `expires` in Unix seconds."
        content: {application/json: {schema: {type: object}}}
      responses: {"201": {description: "Its `name` and its secret, `key`."}, default: *error}
  /admin/keys/{name}:
    parameters: *name
    put: {summary: Replace a stored key's settings, requestBody: *key_settings, responses: *done}
    delete: {summary: Revoke a stored key, responses: *done}
  /admin/keys/{name}/rotate:
    parameters: *name
    post:
      summary: Give a stored key a new secret
      requestBody: {content: {application/json: {schema: {properties: {grace: {type: number, default: 3600, description: Seconds for which the old one lasts.}}}}}}
      responses: *done
  /admin/users/{user}:
    parameters: [{name: user, in: path, required: true, schema: *text}]
    delete:
      summary: Erase one person. It is a 409 while a call of theirs runs.
      parameters: [{name: key, in: query, schema: *text, description: Only under this key.}]
      responses: *done
  /admin/upstreams:
    get: {summary: "Each upstream's `name`, `up` and `last_error`, as this process has seen them", responses: *done}
  /admin/approvals/{id}:
    parameters: *id
    post:
      summary: Decide. The first decision wins, a later one is a 409, and one for other approvers a 403.
      security: *approver
      requestBody:
        content: {application/json: {schema: {required: [approve], properties: {approve: {type: boolean}, reason: {type: string, maxLength: 2000}}}}}
      responses: *done
  /admin/explain:
    post:
      summary: Say what the rules would do with a call, running nothing
      requestBody:
        content:
          application/json:
            schema:
              required: [tool]
              properties: {tool: *text, arguments: {type: object}, key: *text, agent: *text, user: *text, groups: *texts, called: *texts, claims: {type: object}, untrusted: {type: boolean}}
      responses:
        "200":
          description: The decision.
          content:
            application/json:
              schema:
                required: [action, rule]
                properties:
                  action: {enum: [allow, ask, deny]}
                  rule: *maybe_text
                  reason: *text
                  approver: *maybe_text
                  agent: *text
                  invalid: {type: boolean, description: Its arguments don't fit the tool's schema.}
                  once: {type: array, items: {required: [tool, per, value, claimed]}, description: A claimed one would refuse it.}
        default: *error
  /admin/permissions:
    get: {summary: The `permissions` in force, responses: *done}
  /admin/replay:
    post:
      summary: Judge the recorded calls by a draft, running nothing
      requestBody:
        content:
          application/json:
            schema:
              required: [permissions]
              properties:
                permissions: {type: [object, string], description: "As in the file, or the text of a file that has it."}
                since: {type: [number, string]}
                limit: {type: integer, minimum: 0, description: "The most changes to list; `left_out` counts the rest."}
                skip: {type: integer, minimum: 0, description: How many changes to pass over first.}
      responses:
        "200":
          description: The calls whose action would differ, oldest first.
          content:
            application/json:
              schema:
                required: [checked, changed]
                properties:
                  checked: {type: integer}
                  left_out: {type: integer}
                  warnings: *texts
                  changed: {type: array, items: {required: [run, tool, arguments, was, now, was_approver, approver, rule, reason, time, user]}}
        default: *error
  /admin/once:
    delete:
      summary: Release the claim of a `once` rule on a value. With no such claim it is a 404.
      requestBody:
        content: {application/json: {schema: {required: [tool, value], properties: {tool: *text, value: {}, per: *text}}}}
      responses: *done
  /admin/servers:
    get:
      summary: List the tool servers with their health and tools
      parameters: [{name: tools, in: query, schema: {const: false}, description: Leaves out `tools`.}]
      responses:
        "200":
          description: In the file's order.
          content:
            application/json:
              schema: {required: [data], properties: {data: {type: array, items: {$ref: "#/components/schemas/Server"}}}}
        default: *error
  /admin/servers/{name}/login:
    parameters: *name
    post:
      summary: Make a link by which an operator signs the gateway in. It works once, for 10 minutes.
      responses:
        "200":
          description: The link and, for a server with a `client_id`, the redirect URI to register.
          content: {application/json: {schema: {required: [url], properties: {url: *text, redirect_uri: *text}}}}
        default: *error
  /admin/servers/{name}/accept:
    parameters: *name
    post:
      summary: Accept a pinned server's changed tools. It is a 409 if they are no longer those of the `digest`.
      requestBody: {content: {application/json: {schema: {properties: {digest: *text}}}}}
      responses: *done
  /admin/usage:
    get:
      summary: Sum up use and cost, for every hour that the range touches
      parameters:
        - {name: by, in: query, schema: {enum: [user, key, agent, model, tool], default: key}}
        - *since
        - *until
        - {name: step, in: query, schema: {enum: [minute, hour, day]}, description: "The overview's range, in place of those two."}
        - {name: order, in: query, schema: {enum: [tokens, cost, calls, requests], default: tokens}}
        - {name: search, in: query, schema: *text, description: A part of the name.}
        - {name: limit, in: query, schema: {type: integer}}
      responses:
        "200":
          description: The heaviest first. `count` and `total` cover the rows past `limit` too.
          content:
            application/json:
              schema: {required: [data], properties: {data: {type: array, items: {$ref: "#/components/schemas/Usage"}}}}
        default: *error
  /admin/overview:
    get:
      summary: The last hour, day or month as a `series`, with the busiest `tools` and `users`
      parameters: [{name: step, in: query, schema: {enum: [minute, hour, day], default: hour}}]
      responses: *done
  /admin/images/{digest}:
    parameters: [{name: digest, in: path, required: true, schema: *text}]
    get: {summary: "One of a call's `images`, as a data `url`", responses: *done}
  /admin/setup:
    get: {summary: "The names of the `keys`, and any `store_error` or `file_error`", responses: *done}
  /admin/reload:
    post: {summary: Reload the file. A bad one is a 400 and changes nothing., responses: *done}
  /admin/openapi.json:
    get: {summary: This document, responses: *done}

  /healthz: {get: {summary: Whether the process is alive, security: [], responses: *done}}
  /readyz: {get: {summary: Whether the store can be written, security: [], responses: *done}}
  /metrics: {get: {summary: Prometheus metrics, security: [], responses: *done}}
  /console: {get: {summary: The console, security: [], responses: *done}}
  /console/{file}:
    parameters: [{name: file, in: path, required: true, schema: *text}]
    get: {summary: The console's files, security: [], responses: *done}

components:
  securitySchemes:
    client: {type: http, scheme: bearer, description: "One of `keys`, if there are any."}
    admin: {type: http, scheme: bearer, description: "`admin_key`."}
    approver: {type: http, scheme: bearer, description: One of `approvers`.}
  schemas:
    Error:
      required: [error]
      properties:
        error: {required: [message], properties: {message: *text, type: *text, param: *maybe_text, code: *maybe_text}}
    Tool:
      required: [name, description, parameters]
      properties:
        name: *text
        description: *text
        parameters: {type: object}
        output_schema: {type: [object, "null"]}
        read_only: {type: boolean}
        requires_confirmation: {type: boolean}
        label: {enum: [neutral, trusted, unlabelled, untrusted], description: This and the next two are only for the admin.}
        targets: *texts
        bound: *texts
    Server:
      required: [name, type, up, last_error]
      properties:
        name: *text
        type: {enum: [builtin, python, mcp, http, openapi]}
        plugin: {type: boolean}
        up: {type: boolean}
        tool_count: {type: integer}
        takes_login: {type: boolean}
        needs_login: {type: boolean}
        last_error: *maybe_text
        problems: *texts
        pin: {type: boolean}
        changed: {type: array, items: {required: [name, was, now]}, description: "Withheld tools. `was` is null for a new one."}
        digest: *maybe_text
        tools: {type: array, items: {$ref: "#/components/schemas/Tool"}}
    Agent:
      required: [model_id]
      additionalProperties: false
      properties:
        id: *text
        model_id: *text
        system_prompt: *text
        allowed_tools: {type: [array, "null"], items: *text, description: Null means all.}
        excluded_tools: *texts
        plugins: *texts
        source: {enum: [file, store], readOnly: true}
        in_file: {type: boolean, readOnly: true}
        version: {type: string, readOnly: true}
    Approval:
      required: [id, tool, arguments, reason, key, user]
      properties:
        id: *text
        run: *text
        script: *maybe_text
        tool: *text
        server: *text
        arguments: {type: object}
        reason: *text
        key: *text
        agent: *text
        user: *text
        thread: *text
        approvers: {type: [array, "null"], items: *text, description: Who may decide besides the admin. Null means all.}
        wait: {type: boolean, description: Whether a request is held for it.}
        client_gone: {type: boolean, description: "Its held request has lost its client, so it runs only with a retry."}
        created: &moment {type: number, description: Unix time.}
        expires: *moment
    Run:
      required: [id, time, api, caller, agent, rounds, usage, calls]
      additionalProperties: false
      properties:
        id: *text
        time: *moment
        api: {enum: [chat, responses, messages, tools, mcp, config, relay, count_tokens, sign-in]}
        caller: {properties: {key: *text, agent: *text, user: *text}}
        key: *text
        agent: *text
        user: *text
        groups: *texts
        thread: *text
        model: *text
        status: {type: [integer, "null"], description: "499 if the client hung up; null while it has not ended."}
        error: *maybe_text
        failed: {type: boolean, description: Its client got an error in place of an answer.}
        question: &transcript {type: string, description: "Only in one run's own answer, and under `audit.transcripts`."}
        answer: *transcript
        next: {type: array, items: *text, description: The runs that went on from its answer.}
        last_round: {type: [object, "null"], description: "The `seconds`, `tokens` and `cost_usd` of the round that answered."}
        counts: {type: object, description: "In brief: its `calls`, and those `failed`, `denied` and `matching` the filter."}
        asked_the_user: {type: boolean}
        finish_reason: *maybe_text
        seconds: &maybe_number {type: [number, "null"]}
        attempts: {type: integer}
        parent: *maybe_text
        rounds: {type: integer}
        round_limit: {type: boolean}
        usage: {type: [object, "null"]}
        cost_usd: *maybe_number
        calls: {type: array, items: {$ref: "#/components/schemas/Call"}}
        change: {type: [object, "null"], description: "An agent `before` and `after`, a reload's `sections`, tools `accepted` or a claim `released`."}
        timeline: {type: array, items: {properties: {time: *moment, text: *text, calls: *texts, seconds: *maybe_number, tokens: *maybe_number, cost_usd: *maybe_number}}}
    Usage:
      required: [name, requests, tokens, cost_usd, calls, failed_calls]
      additionalProperties: false
      properties:
        name: *text
        requests: &count {type: integer}
        tokens: *count
        cost_usd: {type: [number, "null"], description: Null if no price was known.}
        unpriced_tokens: *count
        calls: *count
        failed_calls: *count
    Call:
      required: [name, arguments, rule, approver, outcome, result, seconds]
      additionalProperties: false
      properties:
        id: *text
        name: *text
        server: *maybe_text
        arguments: {type: [object, string], description: The model's own text if they were not valid.}
        rule: *maybe_text
        approver: *maybe_text
        state: {enum: [waiting, approved, running, done, abandoned]}
        waiting_for: *maybe_text
        approvers_reason: *maybe_text
        is_script: {type: boolean}
        kept: {type: [integer, "null"], description: The characters of a result that is kept apart.}
        files: {type: array, items: {properties: {type: *maybe_text, size: {type: integer}, link: *maybe_text}}}
        joined: {type: [string, "null"], description: The id of the same call that waited already.}
        outcome: *maybe_text
        result: *maybe_text
        parent: {type: [string, "null"], description: The id of the script that made it.}
        guard: {type: [object, "null"], properties: {check: {enum: [addresses, changes]}, reason: *text}}
        images: *texts
        started: *maybe_number
        seconds: {type: number}
