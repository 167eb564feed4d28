export interface GitConfig {
  URL: string;
  ReferenceName: string;
  ConfigFilePath: string;
  ConfigHash?: string;
  TLSSkipVerify?: boolean;
  Authentication?: { Username: string; Password?: string; GitCredentialID?: number; AuthorizationType?: number } | null;
}

export interface CustomVariable {
  name: string;
  label: string;
  defaultValue?: string;
  description?: string;
}

export interface CustomTemplate {
  Id: number;
  Title: string;
  Description: string;
  Note?: string;
  Logo?: string;
  /** 1 Linux, 2 Windows. */
  Platform?: number;
  Type: number;
  EdgeTemplate?: boolean;
  Variables?: CustomVariable[] | null;
  GitConfig?: GitConfig | null;
  artifact?: { files?: { sourceId: number }[] };
}

export interface AppTemplate {
  id: number;
  /** 1 a single container, 2 Swarm, 3 Compose, 4 an edge stack. */
  type: number;
  title: string;
  description?: string;
  note?: string;
  categories?: string[];
  env?: {
    name: string;
    label?: string;
    description?: string;
    default?: string;
    select?: { value: string; default?: boolean }[];
  }[];
  repository?: { url?: string; stackfile?: string };
  /** The file itself, in older catalogues. */
  stackFile?: string;
  name?: string;
  image?: string;
  registry?: string;
  command?: string;
  network?: string;
  hostname?: string;
  ports?: string[];
  volumes?: { container: string; bind?: string; readonly?: boolean }[];
  labels?: { name: string; value: string }[];
  privileged?: boolean;
  interactive?: boolean;
  restart_policy?: string;
}
