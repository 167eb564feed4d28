import { optional } from '../../tool/inputs.ts';

/** The arguments that `openRepository` takes. */
export const gitInputs = {
  repository: optional.describe('Git URL or source name'),
  reference: optional,
  file_path: optional,
  git_username: optional,
  git_token: optional,
};
