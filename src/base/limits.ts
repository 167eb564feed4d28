export const REQUESTS_AT_ONCE = 8;
