import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.security.KeyStore;
import java.security.cert.Certificate;
import java.security.cert.CertificateFactory;

/** Writes a bundle of certificates as a key store: java TrustStore.java BUNDLE STORE */
class TrustStore {
    public static void main(String[] paths) throws Exception {
        KeyStore store = KeyStore.getInstance("JKS");
        store.load(null, null);
        CertificateFactory factory = CertificateFactory.getInstance("X.509");
        for (Certificate certificate : factory.generateCertificates(new FileInputStream(paths[0]))) {
            store.setCertificateEntry("trusted-" + store.size(), certificate);
        }
        store.store(new FileOutputStream(paths[1]), new char[0]);
    }
}
