/** The build takes each script in as text. */
declare module "*.sh" {
  const text: string;
  export default text;
}
