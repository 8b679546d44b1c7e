# What `doctor` makes of real stacks of devices. Each is linked into the spoke's directory, so that one run reports all.

head -c 32 /dev/urandom >/run/key
luks() {
  cryptsetup luksFormat --batch-mode --pbkdf pbkdf2 --pbkdf-force-iterations 1000 "$1" /run/key
  cryptsetup open --key-file /run/key "$1" "$2"
}
mounted() { mount --mkdir "${@:2}" "/srv/$1"; }
ext4() { mkfs.ext4 -q "${@:3}" "$2" && mounted "$1" "$2"; }

step "doctor follows stacks of devices"
vgcreate -q pool /dev/vdc
for name in a b c d e f g; do lvcreate -q --size 200M --name $name pool; done
ext4 plain-lvm /dev/pool/a
luks /dev/pool/b on-lvm
ext4 safe-luks-on-lvm /dev/mapper/on-lvm

luks /dev/pool/c under-lvm
truncate --size=100M /var/lib/plain.img /srv/safe-luks-on-lvm/image
vgcreate -q vault /dev/mapper/under-lvm "$(losetup --find --show /var/lib/plain.img)"
lvcreate -q --size 40M --name small vault /dev/mapper/under-lvm
ext4 safe-lvm-on-luks /dev/vault/small
lvcreate -q --extents 100%FREE --name grown vault
ext4 plain-lvm-half-on-luks /dev/vault/grown
ext4 safe-image /srv/safe-luks-on-lvm/image

for name in d e; do luks /dev/pool/$name btrfs-$name; done
mkfs.btrfs -q /dev/mapper/btrfs-d >/dev/null
mounted safe-btrfs /dev/mapper/btrfs-d
mkfs.btrfs -q /dev/mapper/btrfs-e /dev/pool/f >/dev/null
mounted plain-btrfs-half-on-luks /dev/mapper/btrfs-e

mkdir /srv/safe-lvm-on-luks/{upper,work}
mounted safe-overlay -t overlay -o lowerdir=/opt,upperdir=/srv/safe-lvm-on-luks/upper,workdir=/srv/safe-lvm-on-luks/work overlay

truncate --size=20M /var/lib/hand.img
dmsetup create by-hand --table "0 40960 linear $(losetup --find --show /var/lib/hand.img) 0"
ext4 unknown-mapping /dev/mapper/by-hand

ext4 .fscrypt /dev/pool/g -O encrypt
mkdir /srv/.fscrypt/folder
echo secret | e4crypt add_key -S 0x01 /srv/.fscrypt/folder
ln -s .fscrypt/folder /srv/safe-fscrypt

ln -s /srv/* $S
# The daemon answers from inside its sandbox.
hubward doctor >/run/said || true
grep encryption: /run/said
for folder in /srv/*; do
  name=${folder##*/}
  case $name in
  safe-*) fails grep "encryption: .*$S/$name " /run/said ;;
  plain-*) grep -q "$S/$name is not on an encrypted volume" /run/said ;;
  unknown-*) grep -q "Cannot tell whether $S/$name " /run/said ;;
  esac
done
grep -q "$S is on an encrypted volume" /run/said
