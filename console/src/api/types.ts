// The API's objects, as far as the console reads them.

export type Json = Record<string, unknown>;

export type Metadata = Record<string, string>;

export interface Paged<T> {
  data: T[];
  next_page: string | null;
}

export interface Stored {
  id: string;
  created_at: string;
  updated_at: string;
  archived_at: string | null;
}

export interface ToolAccess {
  enabled?: boolean;
  permission_policy?: { type: string };
}

export interface Tool {
  type: string;
  default_config?: ToolAccess;
  configs?: (ToolAccess & { name: string })[];
}

export interface AgentDefinition {
  name: string;
  description: string | null;
  model: { id: string };
  system: string | null;
  tools: Tool[];
  mcp_servers: Json[];
  skills: Json[];
  multiagent: Json | null;
  harness: Json | null;
  metadata: Metadata;
}

export interface Agent extends Stored, AgentDefinition {
  version: number;
}

export type Networking =
  | { type: "unrestricted" }
  | { type: "limited"; allowed_hosts: string[]; allow_mcp_servers?: boolean; allow_package_managers?: boolean };

export const PACKAGE_MANAGERS = ["apt", "pip", "npm", "cargo", "gem", "go"] as const;

export interface Environment extends Stored {
  metadata: Metadata;
  name: string;
  description: string | null;
  config:
    | { type: "cloud"; networking: Networking; packages: Record<(typeof PACKAGE_MANAGERS)[number], string[]> }
    | { type: "self_hosted"; relayed_mcp_servers?: string[] };
}

export interface Money {
  /** In cents. */
  amount: string;
}

export interface Budget {
  max_list_cost: Money;
}

export interface Session extends Stored {
  title: string | null;
  first_message: string | null;
  forked_from: { session_id: string; event_id: string } | null;
  status: string;
  idle_reason: string | null;
  agent: Agent;
  environment_id: string;
  /** Where a session of the command line works. It can be steered here, and not changed. */
  directory?: string;
  deployment_id?: string | null;
  budget: Budget | null;
  resources: Mounted[];
  metadata: Metadata;
  usage: { input_tokens: number; output_tokens: number; active_seconds: number; list_cost: Money };
}

export interface EgressEntry {
  id: string;
  created_at: string;
  host: string;
  port: number;
  method: string;
  allowed: boolean;
  reason: string | null;
  secrets: string[];
}

export interface Vault extends Stored {
  metadata: Metadata;
  display_name: string;
}

export interface OauthRefresh {
  token_endpoint: string;
  client_id: string;
  token_endpoint_auth: { type: string };
  scope: string | null;
  resource: string | null;
}

export interface Credential extends Stored {
  metadata: Metadata;
  display_name: string | null;
  auth:
    | {
        type: "static_bearer" | "mcp_oauth";
        mcp_server_url: string;
        expires_at?: string | null;
        refresh?: OauthRefresh | null;
      }
    | {
        type: "environment_variable";
        secret_name: string;
        networking: Networking;
        injection_location: { header: boolean; body: boolean };
      };
}

export interface WorkerKey extends Stored {
  name: string | null;
  /** Only in the reply that makes it. */
  key?: string;
}

export interface StoredFile extends Stored {
  filename: string;
  size_bytes: number;
  downloadable: boolean;
  expires_at: string | null;
  scope: { id: string } | null;
}

export interface Skill extends Stored {
  display_name: string;
  latest_version_id: string;
  source: { type: string };
}

export interface SkillVersion extends Stored {
  name: string;
  description: string;
}

export interface Webhook extends Stored {
  url: string;
  name: string;
  description: string;
  enabled_events: string[];
  allow_private_address: boolean;
  state: "enabled" | "disabled";
  disabled_reason: string;
  failing_since: string | null;
  /** Only in the reply that makes it. */
  signing_secret?: string;
}

export interface MemoryStore extends Stored {
  metadata: Metadata;
  name: string;
  description: string;
}

export interface Memory extends Stored {
  path: string;
  content: string | null;
  content_size_bytes: number;
  content_sha256: string;
}

export interface MemoryVersion extends Stored {
  memory_id: string;
  operation: string;
  path: string | null;
  content: string | null;
  redacted_at: string | null;
  created_by: { session_id?: string };
}

export interface Schedule {
  expression: string;
  timezone: string;
  last_run_at: string | null;
  upcoming_runs_at: string[];
}

export interface Resource {
  type: "file" | "github_repository" | "memory_store";
  memory_store_id?: string;
  file_id?: string;
  url?: string;
  mount_path?: string | null;
  checkout?: { name?: string; sha?: string } | null;
  access?: "read_write" | "read_only" | null;
  instructions?: string | null;
}

/** A resource of a session. */
export interface Mounted extends Resource {
  id: string;
  mount_path: string;
  /** Of a memory store. */
  name?: string;
}

export interface Deployment extends Stored {
  metadata: Metadata;
  name: string;
  description: string | null;
  status: string;
  paused_reason: { type: string; error?: { type: string } } | null;
  agent: { id: string; version: number };
  environment_id: string;
  initial_events: Json[];
  schedule: Schedule | null;
  vault_ids: string[];
  resources: Resource[];
  budget: Budget | null;
}

export interface DeploymentRun extends Stored {
  session_id: string | null;
  trigger_context: { type: string };
  error: { type: string; message: string } | null;
}

export interface Dream extends Stored {
  status: string;
  inputs: { memory_store_id?: string; session_ids?: string[] }[];
  outputs: { memory_store_id: string }[];
  model: { id: string };
  instructions: string | null;
  session_id: string | null;
  error: { type: string; message: string } | null;
  usage: Record<`${"input" | "output" | "cache_read_input" | "cache_creation_input"}_tokens`, number>;
  ended_at: string | null;
}
