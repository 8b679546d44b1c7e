import { z } from "zod";

/** The settings that say where a bucket is. */
export interface BucketPlace {
  url: string;
  /** Unset for the maker's own service. */
  endpoint?: string;
  region: string;
}

export interface Address extends BucketPlace {
  scheme: string;
  /** Only Azure has one. */
  account?: string;
  bucket: string;
  /** Empty, or with a slash at its end. */
  prefix: string;
}

const starts = [
  /s3:\/\/[a-z0-9][a-z0-9.-]{1,62}/,
  /gs:\/\/[a-z0-9][a-z0-9._-]{2,221}/,
  /azure:\/\/[a-z0-9]{3,24}\/[a-z0-9][a-z0-9-]{2,62}/,
];

export const bucketUrl = z
  .string()
  .regex(
    new RegExp(`^(${starts.map(({ source }) => source).join("|")})(/[\\w=-][\\w.=-]*)*/?$`),
    "must be s3://BUCKET, gs://BUCKET or azure://ACCOUNT/CONTAINER, with or without /PREFIX",
  )
  .transform((url) => url.replace(/\/$/, ""));

export function addressOf(place: BucketPlace): Address {
  const [scheme = "", ...names] = place.url.replace("://", "/").split("/");
  const account = scheme === "azure" ? names.shift() : undefined;
  const [bucket = "", ...folders] = names;
  return { ...place, scheme, account, bucket, prefix: folders.map((folder) => `${folder}/`).join("") };
}
