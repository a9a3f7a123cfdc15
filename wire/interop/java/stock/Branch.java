import java.nio.charset.StandardCharsets;
import javax.transaction.xa.Xid;

/** An XID whose global part is a readable name. */
record Branch(String name) implements Xid {
    static Branch of(Xid xid) {
        Branch branch = new Branch(new String(xid.getGlobalTransactionId(), StandardCharsets.UTF_8));
        Scenarios.equal(branch.getFormatId(), xid.getFormatId(), "format of the XID");
        Scenarios.equal(branch.getBranchQualifier(), xid.getBranchQualifier(), "qualifier of the XID");
        return branch;
    }

    @Override
    public int getFormatId() {
        return 4242;
    }

    @Override
    public byte[] getGlobalTransactionId() {
        return name.getBytes(StandardCharsets.UTF_8);
    }

    @Override
    public byte[] getBranchQualifier() {
        return new byte[] {0, -1, 0};
    }
}
