// The arguments that every `_save` and `_delete` tool starts with.
import { flag, optional, required } from '../../tool/inputs.ts';

export const deleteInputs = { name: required };
export const saveInputs = { name: required, create: flag, new_name: optional };
