// The one interface that the host offers to a plugin.
declare module "trimtab:plugin/log@1.0.0" {
  const log: { write(line: string): void };
  export default log;
}
