import { optional } from '../../tool/inputs.ts';

/** The arguments that say where an object or a release is. No namespace has a capital letter. */
export const where = {
  namespace: optional
    .unwrap()
    .transform((name) => name?.trim().toLowerCase())
    .optional(),
  environment: optional,
};
