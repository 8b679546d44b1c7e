declare module "snappyjs" {
  const snappy: { compress(bytes: Buffer): Buffer; uncompress(block: Buffer): Buffer };
  export default snappy;
}
