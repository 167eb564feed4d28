export function register(): void {}
export function registerAdmin(): void {}
